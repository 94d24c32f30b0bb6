#include <fmt/format.h>

#include <algorithm>

#include "sim/input/parts.h"
#include "sim/workloads/job.h"

namespace spindrift::sim {
namespace {

constexpr std::uint32_t kDefaultHosts = 128;

std::uint32_t buffer_size(const Value& value) {
  return static_cast<std::uint32_t>(value.bytes(0, kMaxBufferBytes));
}

void read_fabric_and_hosts(const Settings& settings, Scenario& scenario) {
  Marking& marking = scenario.marking;
  if (const Value* value = settings.find("fabric.payload"))
    scenario.payload_bytes = static_cast<std::uint32_t>(value->bytes(1200, 9000));
  if (const Value* value = settings.find("fabric.ecn")) marking.enabled = value->boolean();
  if (const Value* value = settings.find("fabric.ecn_min")) marking.min_bytes = buffer_size(*value);
  if (const Value* value = settings.find("fabric.ecn_max")) {
    marking.max_bytes = buffer_size(*value);
    if (marking.max_bytes < marking.min_bytes) value->refuse("it is below the queue at which marking begins");
  }
  if (const Value* value = settings.find("fabric.ecn_probability")) marking.probability = value->share();
  if (const Value* value = settings.find("host.alpha"))
    scenario.host.alpha_ns = value->time_ns(0, kMaxDelayNs);
  if (const Value* value = settings.find("host.beta")) scenario.host.beta_ns_per_byte = value->ns_per_byte();
}

void read_srd_hosts(const Settings& settings, Scenario& scenario) {
  SrdOptions& srd = scenario.srd;
  const auto find = [&](std::string_view key) {
    const Value* value = settings.find(key);
    if (value != nullptr && scenario.transport == TransportKind::kSrd &&
        srd.mode != SrdOptions::Mode::kSockets)
      value->refuse("it needs srd.mode = sockets");
    return scenario.transport == TransportKind::kSrd ? value : nullptr;
  };
  if (const Value* value = find("srd.ranks")) {
    srd.ranks = value->count(1, kMaxRanksPerHost);
    const std::uint64_t ranks = std::uint64_t{srd.ranks} * scenario.shape.hosts;
    if (srd.ranks > 1 && ranks * ranks > kMaxConnections)
      value->refuse("all hosts together would have more than 1,414 ranks");
  }
  if (const Value* value = find("srd.coalescing")) srd.coalescing_ns = value->time_ns(0, kMaxDelayNs);
  if (const Value* value = find("srd.socket_buffer")) srd.socket_bytes = buffer_size(*value);
  if (const Value* value = find("srd.nic_queue")) srd.nic_queue_bytes = buffer_size(*value);
  if (const Value* value = find("srd.call_cost")) srd.call_ns = value->time_ns(0, kMaxDelayNs);
  if (const Value* value = find("srd.byte_cost")) srd.ns_per_byte = value->ns_per_byte();
}

void read_transports(const Settings& settings, Scenario& scenario) {
  const auto read_flag = [&](std::string_view key, bool& target) {
    if (const Value* value = settings.find(key)) target = value->boolean();
  };
  const auto read_timeout = [&](std::string_view key, Nanos& target) {
    if (const Value* value = settings.find(key)) target = value->time_ns(kMicrosecond, 60 * kSecond);
  };
  settings.read_choice("srd.mode", scenario.srd.mode);
  if (const Value* value = settings.find("srd.paths")) scenario.srd.paths = value->count(1, 256);

  settings.read_choice("roce.cc", scenario.roce.control);
  settings.read_choice("roce.recovery", scenario.roce.recovery);
  read_flag("roce.pfc", scenario.roce.pfc);
  read_flag("roce.window", scenario.roce.window);
  read_timeout("roce.timeout", scenario.roce.timeout_ns);
  if (const Value* value = settings.find("roce.pause_at")) scenario.roce.pause_bytes = buffer_size(*value);

  read_flag("infiniband.adaptive_routing", scenario.infiniband.adaptive_routing);
  read_timeout("infiniband.timeout", scenario.infiniband.timeout_ns);

  settings.read_choice("tcp.cc", scenario.tcp.control);
  read_timeout("tcp.min_rto", scenario.tcp.min_rto_ns);
  if (const Value* value = settings.find("tcp.kernel_delay"))
    scenario.tcp.kernel_delay_ns = value->time_ns(0, kMaxDelayNs);
}

void read_workload(const Settings& settings, FileCache& files, Workload& workload) {
  settings.read_choice("workload.kind", workload.kind);
  settings.read_choice("workload.placement", workload.scattered);
  settings.read_choice("workload.scaling", workload.scaling);
  if (const Value* value = settings.find("workload.ranks")) workload.ranks = value->count(1, kMaxHosts);
  if (const Value* value = settings.find("workload.size")) workload.bytes = value->bytes(1, kMaxFlowBytes);
  if (const Value* value = settings.find("workload.steps")) workload.steps = value->count(1, 100'000);
  if (const Value* value = settings.find("workload.parallel")) workload.parallel = value->count(1, kMaxHosts);
  if (const Value* value = settings.find("workload.compute"))
    workload.compute_ns = value->time_ns(0, 60 * kSecond);
  if (const Value* value = settings.find("workload.jitter")) workload.jitter = value->share();
  if (const Value* value = settings.find("workload.serial")) workload.serial_share = value->share();
  if (const Value* value = settings.find("workload.duration"))
    workload.duration_ns = value->time_ns(1, kMaxTimeNs);
  if (const Value* value = settings.find("workload.load")) {
    workload.load = value->share();
    if (workload.load == 0) value->refuse("no flow would ever arrive");
  }
  const Value* sizes = settings.find("workload.sizes");
  workload.sizes = sizes ? files.sizes(sizes->text) : SizeDistribution{{{real(workload.bytes), 1}}};
}

// A setting that the workload would pass over is most likely a mistake.
void check_workload_settings(const Settings& settings, const Workload& workload) {
  const auto allow = [&](bool applies, std::string_view what, std::initializer_list<std::string_view> names) {
    for (const std::string_view name : names) {
      const Value* value = settings.find(fmt::format("workload.{}", name));
      if (value != nullptr && !applies) value->refuse(fmt::format("that applies only {}", what));
    }
  };
  allow(workload.kind != Workload::Kind::kListed, "where no flows are listed", {"kind", "size", "ranks"});
  allow(workload.kind == Workload::Kind::kPoisson, "to the poisson workload", {"sizes", "load", "duration"});
  allow(workload.kind == Workload::Kind::kAllToAll, "to the all-to-all workload", {"parallel"});
  allow(workload.in_steps(), "to a workload that runs in steps",
        {"steps", "compute", "jitter", "serial", "scaling"});
}

TrafficFile traffic_from_entries(const std::vector<Entry>& entries) {
  TrafficFile file;
  auto traffic = std::make_shared<Traffic>();
  const auto note_host = [&](Host host, const Value& value) {
    if (host < file.nodes) return;
    file.nodes = host + 1;
    file.highest_node = {"host", std::to_string(host), value.origin};
  };
  for (const Entry& entry : entries) {
    const Value* name = entry.settings.find("flow.name");
    const Value* start = entry.settings.find("flow.start");
    const Value& from = entry.get("flow.from");
    const Host to = entry.get("flow.to").count(0, kMaxHosts - 1);
    note_host(to, entry.get("flow.to"));
    const std::vector<Host> senders = read_numbers(from, 0, kMaxHosts - 1);
    for (const Host sender : senders) {
      if (sender == to) from.refuse(fmt::format("host {} sends to itself", to));
      note_host(sender, from);
      traffic->flows.push_back({sender, to, entry.get("flow.size").bytes(1, kMaxFlowBytes),
                                start ? start->time_ns(0, kMaxTimeNs) : 0});
      traffic->names.push_back(name == nullptr       ? ""
                               : senders.size() == 1 ? name->text
                                                     : fmt::format("{} {}", name->text, sender));
    }
  }
  file.traffic = traffic;
  return file;
}

TrafficFile listed_traffic(const Description& description, FileCache& files) {
  const Value* path = description.settings.find("workload.traffic");
  bool in_picoseconds = false;
  description.settings.read_choice("workload.start_unit", in_picoseconds);
  if (path == nullptr)
    return description.flows.empty() ? TrafficFile() : traffic_from_entries(description.flows);
  if (!description.flows.empty()) path->refuse("the scenario lists flows of its own");
  return files.traffic(path->text, in_picoseconds ? 1e-3 : 1e3);
}

void check_sizes(const Scenario& scenario) {
  const Volume volume = volume_of(scenario);
  const auto check = [](double amount, std::uint64_t limit, std::string_view noun) {
    if (amount > real(limit))
      throw InputError("",
                       fmt::format("the workload has {:.0f} {}, and the limit is {}", amount, noun, limit));
  };
  check(volume.flows, kMaxFlows, "flows");
  check(volume.connections, kMaxConnections, "connections");
  check(volume.flows + volume.bytes / scenario.payload_bytes, kMaxPackets, "packets");

  const std::uint32_t least_bytes = 2 * (scenario.payload_bytes + 128);
  for (const Tier& tier : scenario.shape.tier) {
    if (const std::uint32_t bytes = std::min(tier.up_buffer_bytes, tier.down_buffer_bytes);
        bytes < least_bytes) {
      throw InputError(
          "", fmt::format("a buffer of {} bytes is too small: two packets need {}", bytes, least_bytes));
    }
  }
}

}  // namespace

std::vector<std::uint32_t> read_numbers(const Value& value, std::uint32_t least, std::uint32_t most) {
  std::vector<std::uint32_t> numbers;
  for (const std::string_view word : split_at(value.text, ", \t")) {
    const std::size_t dash = word.find('-', 1);
    const auto read = [&](std::string_view text, std::uint32_t from) {
      return Value{value.name, std::string(text), value.origin}.count(from, most);
    };
    const std::uint32_t first = read(word.substr(0, dash), least);
    const std::uint32_t last = dash == std::string_view::npos ? first : read(word.substr(dash + 1), first);
    for (std::uint32_t number = first; number <= last; ++number) numbers.push_back(number);
    if (numbers.size() > kMaxHosts) value.refuse(fmt::format("the limit is {} numbers", kMaxHosts));
  }
  if (numbers.empty()) value.refuse("expected numbers");
  return numbers;
}

Scenario build_scenario(const Description& description, TransportKind transport, FileCache& files) {
  const Settings& settings = description.settings;
  Scenario scenario{.transport = transport};
  if (const Value* value = settings.find("seed")) scenario.seed = value->whole(0, UINT64_MAX);
  if (const Value* value = settings.find("time_limit"))
    scenario.time_limit_ns = value->time_ns(1, kMaxTimeNs);
  read_fabric_and_hosts(settings, scenario);
  read_transports(settings, scenario);

  Workload& workload = scenario.workload;
  read_workload(settings, files, workload);
  const TrafficFile listed = listed_traffic(description, files);
  if (listed.traffic) {
    workload.kind = Workload::Kind::kListed;
    workload.listed = listed.traffic;
    workload.ranks = listed.nodes;
  }
  check_workload_settings(settings, workload);

  scenario.shape = build_shape(settings, workload.ranks > 0 ? workload.ranks : kDefaultHosts, files);
  const std::uint32_t hosts = scenario.shape.hosts;
  read_srd_hosts(settings, scenario);
  const Value* ranks = settings.find("workload.ranks");
  if (listed.traffic && listed.highest_node.count(0, kMaxHosts) >= hosts)
    listed.highest_node.refuse(fmt::format("out of range: the fabric has {} hosts, counted from 0", hosts));
  if (ranks != nullptr && workload.ranks > hosts)
    ranks->refuse(fmt::format("the fabric has only {} hosts", hosts));
  if (ranks != nullptr && workload.ranks == 1 && !workload.in_steps()) ranks->refuse("flows need two hosts");
  if (workload.ranks == 0 || workload.ranks > hosts) workload.ranks = hosts;

  check_sizes(scenario);
  scenario.faults = build_faults(description.faults, listed.failures, scenario.shape, scenario.seed);
  return scenario;
}

}  // namespace spindrift::sim
