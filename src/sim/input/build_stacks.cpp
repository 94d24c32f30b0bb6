#include "sim/input/parts.h"

namespace spindrift::sim {
namespace {

constexpr std::uint32_t kMaxConnectionsPerPair = 128;

class StackReader {
 public:
  StackReader(const Settings& settings, Defects& defects, Scenario& scenario)
      : settings_(settings), defects_(defects), scenario_(scenario) {}

  void read_packets() {
    Marking& marking = scenario_.marking;
    read("fabric.payload", [&](const Value& value) {
      scenario_.payload_bytes = static_cast<std::uint32_t>(value.bytes(1200, 9000));
    });
    read_switch("fabric.ecn", marking.enabled);
    read_size("fabric.ecn_min", marking.min_bytes);
    read_size("fabric.ecn_max", marking.max_bytes);
    read("fabric.ecn_max", [&](const Value& value) {
      if (marking.max_bytes && marking.max_bytes < marking.min_bytes)
        value.refuse("it is below the queue at which marking begins");
    });
    read("fabric.ecn_probability", [&](const Value& value) { marking.probability = value.share(); });
  }

  void read_hosts() {
    read_delay("host.alpha", scenario_.host.alpha_ns);
    read_byte_cost("host.beta", scenario_.host.beta_ns_per_byte);

    KernelCosts& kernel = scenario_.kernel;
    read("host.kernel", [&](const Value& value) {
      if (!value.boolean()) kernel = {0, 0, 0, 0};
    });
    read_delay("host.kernel_delay", kernel.delay_ns);
    read_delay("host.call_cost", kernel.call_ns);
    read_delay("host.packet_cost", kernel.packet_ns);
    read_byte_cost("host.byte_cost", kernel.ns_per_byte);
    read_delay("host.coalescing", kernel.coalescing_ns);
    if (scenario_.transport == TransportKind::kTcp) read_delay("tcp.kernel_delay", kernel.delay_ns);
  }

  void read_srd() {
    SrdOptions& srd = scenario_.srd;
    read("srd.paths", [&](const Value& value) { srd.paths = value.count(1, 256); });
    if (scenario_.transport != TransportKind::kSpindrift) return;
    read("srd.ranks", [&](const Value& value) { srd.ranks = value.count(1, kMaxRanksPerHost); });
    read_size("srd.socket_buffer", srd.socket_bytes);
    read_size("srd.nic_queue", srd.nic_queue_bytes);
    read_delay("srd.coalescing", scenario_.kernel.coalescing_ns);
    read_delay("srd.call_cost", scenario_.kernel.call_ns);
    read_byte_cost("srd.byte_cost", scenario_.kernel.ns_per_byte);
  }

  void read_rdma() {
    RoceOptions& roce = scenario_.roce;
    read_choice("roce.cc", roce.control);
    read_choice("roce.recovery", roce.recovery);
    read_switch("roce.pfc", roce.pfc);
    read_switch("roce.window", roce.window);
    read_timeout("roce.timeout", roce.timeout_ns);
    read_size("roce.pause_at", roce.pause_bytes);
    // In htsim, a flow is one connection and RoCE has no congestion control.
    const Workload& workload = scenario_.workload;
    if (!workload.is_collective() && (!workload.in_steps() || roce.control == RoceOptions::Control::kNone))
      roce.queue_pairs = 1;
    read("roce.queue_pairs",
         [&](const Value& value) { roce.queue_pairs = value.count(1, kMaxConnectionsPerPair); });

    read_switch("infiniband.adaptive_routing", scenario_.infiniband.adaptive_routing);
    read_timeout("infiniband.timeout", scenario_.infiniband.timeout_ns);
  }

  void read_tcp() {
    TcpOptions& tcp = scenario_.tcp;
    read_choice("tcp.cc", tcp.control);
    read_timeout("tcp.min_rto", tcp.min_rto_ns);
    read_timeout("tcp.tick", tcp.tick_ns);
    read("tcp.connections",
         [&](const Value& value) { tcp.connections = value.count(1, kMaxConnectionsPerPair); });
    read("tcp.window", [&](const Value& value) { tcp.window_bytes = value.bytes(1, kMaxBufferBytes); });
  }

 private:
  template <typename Use>
  void read(std::string_view key, const Use& use) {
    settings_.read(key, defects_, use);
  }

  template <typename Enum>
  void read_choice(std::string_view key, Enum& target) {
    defects_.attempt([&] { settings_.read_choice(key, target); });
  }

  template <typename Size>
  void read_size(std::string_view key, Size& target) {
    read(key,
         [&](const Value& value) { target = static_cast<std::uint32_t>(value.bytes(0, kMaxBufferBytes)); });
  }

  void read_switch(std::string_view key, bool& target) {
    read(key, [&](const Value& value) { target = value.boolean(); });
  }

  void read_delay(std::string_view key, Nanos& target) {
    read(key, [&](const Value& value) { target = value.time_ns(0, kMaxDelayNs); });
  }

  void read_timeout(std::string_view key, Nanos& target) {
    read(key, [&](const Value& value) { target = value.time_ns(kMicrosecond, 60 * kSecond); });
  }

  void read_byte_cost(std::string_view key, double& target) {
    read(key, [&](const Value& value) { target = value.ns_per_byte(); });
  }

  const Settings& settings_;
  Defects& defects_;
  Scenario& scenario_;
};

}  // namespace

void read_stacks(const Settings& settings, Defects& defects, Scenario& scenario) {
  StackReader reader(settings, defects, scenario);
  reader.read_packets();
  reader.read_hosts();
  reader.read_srd();
  reader.read_rdma();
  reader.read_tcp();
}

}  // namespace spindrift::sim
