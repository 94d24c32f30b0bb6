// docs/simulator-models.md gives each source in full.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "sim/input/describe.h"
#include "sim/stacks/srd.h"
#include "sim/workloads/collective.h"

namespace spindrift::sim {
namespace {

constexpr std::string_view kPlainDefault = "default";
constexpr std::string_view kMeasured = "fitted to bench/run";
constexpr std::string_view kFromNccl = "NCCL's source";
constexpr std::string_view kFromLinux = "Linux's default";

class AssumptionList {
 public:
  explicit AssumptionList(const Scenario& scenario) : scenario_(scenario), rules_(rules_for(scenario)) {}

  std::vector<Assumption> take() {
    add_fabric();
    add_marking();
    add_hosts();
    add_workload();
    add_transport();
    return std::move(list_);
  }

 private:
  bool is_given(std::string_view key) const { return scenario_.given.contains(key); }

  // Of two keys for one thing, the one that counts.
  std::string_view either(std::string_view own, std::string_view shared) const {
    const bool is_ours = own.starts_with(scenario_.transport == TransportKind::kTcp ? "tcp." : "srd.");
    return is_ours && is_given(own) ? own : shared;
  }

  void add(std::string_view key, std::string value, std::string_view source = kPlainDefault) {
    list_.push_back({std::string(key), std::move(value), std::string(is_given(key) ? "given" : source)});
  }
  void add_time(std::string_view key, Nanos ns, std::string_view source = kPlainDefault) {
    add(key, ns == 0 ? "0" : describe_time(real(ns)), source);
  }
  void add_switch(std::string_view key, bool on, std::string_view source = kPlainDefault) {
    add(key, on ? "on" : "off", source);
  }
  void add_share(std::string_view key, double share, std::string_view source = kPlainDefault) {
    add(key, fmt::format("{:g}%", 100 * share), source);
  }
  void add_model(std::string_view word, std::string value) {
    add(fmt::format("model.{}", word), std::move(value), "fixed");
  }

  // One value, or those of the tiers from the lowest up.
  template <typename Describe>
  std::string by_tier(const Describe& describe) const {
    std::vector<std::string> values;
    for (std::uint32_t tier = 0; tier < scenario_.shape.tiers; ++tier) values.push_back(describe(tier));
    if (std::ranges::count(values, values.front()) == std::ssize(values)) return values.front();
    return fmt::format("{} by tier", fmt::join(values, " / "));
  }

  void add_fabric() {
    const auto& tiers = scenario_.shape.tier;
    const std::string_view source = is_given("fabric.topology") ? "topology, or default" : kPlainDefault;
    add("fabric.link_speed", by_tier([&](auto tier) { return fmt::format("{:g} Gb/s", tiers[tier].gbps); }),
        source);
    add("fabric.link_delay",
        by_tier([&](auto tier) { return describe_time(real(tiers[tier].link_delay_ns)); }), source);
    add("fabric.switch_delay",
        by_tier([&](auto tier) { return describe_time(real(tiers[tier].switch_delay_ns)); }), source);
    add("fabric.buffer", by_tier([&](auto tier) { return describe_size(tiers[tier].down_buffer_bytes); }),
        is_given("fabric.edge_buffer") ? "given" : source);
    add("fabric.payload", fmt::format("{} B", scenario_.payload_bytes), "RDMA's largest MTU");
    add_model("switches",
              "Switches store and forward, have a buffer for each port, and change routes at once.");
    if (scenario_.time_limit_ns != kNever)
      add_time("time_limit", scenario_.time_limit_ns, "for endless flows");
  }

  void add_marking() {
    using enum TransportKind;
    const TransportKind kind = scenario_.transport;
    if (kind == kInfiniband || (kind == kRoce && scenario_.roce.control != RoceOptions::Control::kDcqcn) ||
        (kind == kTcp && scenario_.tcp.control != TcpOptions::Control::kDctcp)) {
      return;
    }
    add_switch("fabric.ecn", scenario_.marking.enabled);
    if (!scenario_.marking.enabled) return;
    const std::string_view source =
        kind == kRoce ? "HPCC's authors, by link speed" : "default, by link speed";
    add("fabric.ecn_min", by_tier([&](auto tier) { return describe_size(rules_.marking[tier].min_bytes); }),
        source);
    add("fabric.ecn_max", by_tier([&](auto tier) { return describe_size(rules_.marking[tier].max_bytes); }),
        source);
    add_share("fabric.ecn_probability", rules_.mark_probability,
              kind == kRoce ? "HPCC's authors" : kPlainDefault);
  }

  void add_hosts() {
    const Gpus& gpus = scenario_.shape.gpus;
    if (gpus.per_host > 1) {
      add("fabric.wiring", choice_name("fabric.wiring", gpus.on_rails));
      add("host.gpu_link_speed", fmt::format("{:g} GB/s", gpus.link_gbps / 8), "NCCL's figure for an H100");
      add_time("host.gpu_link_delay", gpus.link_delay_ns, "NCCL's figure for NVLink");
    }
    add_time("host.alpha", scenario_.host.alpha_ns);
    add("host.beta", fmt::format("{:g} ns/B", scenario_.host.beta_ns_per_byte));
    if (!is_software(scenario_.transport))
      return add_model("hosts", "The NIC does all the work, at its link's speed.");

    const KernelCosts& costs = scenario_.kernel;
    const auto source = [&](bool is_paid) { return is_paid ? kMeasured : "host.kernel is off"; };
    add_model("hosts", "One core sends and receives for each rank. Copies to and from a GPU cost nothing.");
    add_time(either("tcp.kernel_delay", "host.kernel_delay"), costs.delay_ns, source(costs.delay_ns > 0));
    add_time(either("srd.call_cost", "host.call_cost"), costs.call_ns, source(costs.call_ns > 0));
    add_time("host.packet_cost", costs.packet_ns, source(costs.packet_ns > 0));
    add(either("srd.byte_cost", "host.byte_cost"), fmt::format("{:g} ns/B", costs.ns_per_byte),
        source(costs.ns_per_byte > 0));
    add_time(either("srd.coalescing", "host.coalescing"), costs.coalescing_ns);
  }

  void add_workload() {
    const Workload& workload = scenario_.workload;
    add("workload.placement", choice_name("workload.placement", workload.scattered));
    if (workload.kind == Workload::Kind::kAllToAll)
      add("workload.parallel", std::to_string(workload.parallel));
    if (workload.kind == Workload::Kind::kPoisson) {
      const auto& points = workload.sizes.points;
      add("workload.sizes",
          describe_size(points.front().bytes) + " to " + describe_size(points.back().bytes));
    }
    if (workload.compute_ns > 0) {
      add_time("workload.compute", workload.compute_ns);
      add_share("workload.jitter", workload.jitter);
      add_share("workload.serial", workload.serial_share);
      add("workload.scaling", choice_name("workload.scaling", workload.scaling));
    }
    if (!workload.is_collective() || workload.ranks == 1) return;
    const Pipeline pipeline = plan_collective(scenario_);
    add("workload.sample",
        pipeline.scale == 1
            ? "all"
            : fmt::format("{} a NIC", describe_size(pipeline.volume().bytes / workload.ranks)));
    add("model.pipeline",
        workload.kind == Workload::Kind::kNcclAllToAll
            ? "A NIC sends to all hosts at once, and only on its own rail."
            : fmt::format("NCCL has {} channels, with slices of {}.", pipeline.channels,
                          describe_size(real(pipeline.hops.front().slice_bytes))),
        kFromNccl);
    add_model("collectives", "NCCL uses its Simple protocol. Sums cost nothing, and no switch does them.");
  }

  void add_transport() {
    switch (scenario_.transport) {
      case TransportKind::kSrd:
        add("srd.paths", std::to_string(scenario_.srd.paths.value_or(kSrdNicPaths)));
        return add_model("srd", "Spindrift's transport runs as if in a NIC, which its users do not have.");
      case TransportKind::kSpindrift:
        return add_sockets();
      case TransportKind::kRoce:
        return add_roce();
      case TransportKind::kInfiniband:
        add_switch("infiniband.adaptive_routing", scenario_.infiniband.adaptive_routing,
                   "NCCL's default on InfiniBand");
        add_time("infiniband.timeout", scenario_.infiniband.timeout_ns);
        return add_model("infiniband", "Links have credits, and there is no congestion control.");
      case TransportKind::kTcp:
        add("tcp.cc", choice_name("tcp.cc", scenario_.tcp.control), kFromLinux);
        add_time("tcp.min_rto", scenario_.tcp.min_rto_ns, kFromLinux);
        add_time("tcp.tick", scenario_.tcp.tick_ns, "Linux at 250 Hz");
        add("tcp.window", describe_size(real(scenario_.tcp.window_bytes)), kFromLinux);
        return add("tcp.connections", std::to_string(scenario_.tcp.connections));
    }
  }

  void add_sockets() {
    const SrdOptions& srd = scenario_.srd;
    add("srd.paths", std::to_string(srd.paths.value_or(transport::Config().paths)), "the provider's default");
    add("srd.ranks", std::to_string(srd.ranks));
    add("srd.socket_buffer", describe_size(real(srd.socket_bytes)));
    add("srd.nic_queue", describe_size(real(srd.nic_queue_bytes)));
  }

  void add_roce() {
    const RoceOptions& roce = scenario_.roce;
    add("roce.cc", choice_name("roce.cc", roce.control), "DCQCN's paper");
    add("roce.queue_pairs", std::to_string(roce.queue_pairs),
        roce.queue_pairs > 1 ? "as Megatron-LM sets NCCL" : "one for a flow, as in htsim");
    if (roce.control == RoceOptions::Control::kDcqcn) add_switch("roce.window", roce.window, "DCQCN's paper");
    add_switch("roce.pfc", roce.pfc, "DCQCN's paper");
    if (roce.pfc) {
      const bool is_early = rules_.pause_by_bytes != UINT32_MAX;
      add("roce.pause_at",
          roce.pause_bytes ? describe_size(*roce.pause_bytes)
          : is_early       ? "15 packets"
                           : "at the latest",
          is_early ? "as in htsim" : kPlainDefault);
    }
    add("roce.recovery", choice_name("roce.recovery", roce.recovery));
    add_time("roce.timeout", roce.timeout_ns);
    if (roce.control == RoceOptions::Control::kDcqcn)
      add_model("dcqcn", scenario_.workload.is_collective()
                             ? "Connections are old and calm: DCQCN's α starts at 0."
                             : "Connections are new: DCQCN's α starts at 1.");
    add_model("roce", "ECMP keeps each queue pair on one path, with no adaptive routing.");
  }

  const Scenario& scenario_;
  SwitchRules rules_;
  std::vector<Assumption> list_;
};

}  // namespace

std::vector<Assumption> assumptions_of(const Scenario& scenario) { return AssumptionList(scenario).take(); }

}  // namespace spindrift::sim
