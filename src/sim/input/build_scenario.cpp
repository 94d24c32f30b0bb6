#include <fmt/format.h>

#include <algorithm>

#include "sim/input/parts.h"
#include "sim/workloads/collective.h"

namespace spindrift::sim {
namespace {

constexpr std::uint32_t kDefaultRanks = 128;
constexpr Nanos kEndlessRunNs = kMillisecond;

void read_workload(const Settings& settings, FileCache& files, Defects& defects, Workload& workload) {
  const auto read = [&](std::string_view name, const auto& use) {
    settings.read(fmt::format("workload.{}", name), defects, use);
  };
  defects.attempt([&] { settings.read_choice("workload.kind", workload.kind); });
  defects.attempt([&] { settings.read_choice("workload.placement", workload.scattered); });
  defects.attempt([&] { settings.read_choice("workload.scaling", workload.scaling); });
  defects.attempt([&] { settings.read_choice("workload.algorithm", workload.algorithm); });
  read("ranks", [&](const Value& value) { workload.ranks = value.count(1, kMaxHosts); });
  read("size", [&](const Value& value) { workload.bytes = value.bytes(1, kMaxFlowBytes); });
  read("steps", [&](const Value& value) { workload.steps = value.count(1, 100'000); });
  read("parallel", [&](const Value& value) { workload.parallel = value.count(1, kMaxHosts); });
  read("compute", [&](const Value& value) { workload.compute_ns = value.time_ns(0, 60 * kSecond); });
  read("jitter", [&](const Value& value) { workload.jitter = value.share(); });
  read("serial", [&](const Value& value) { workload.serial_share = value.share(); });
  read("duration", [&](const Value& value) { workload.duration_ns = value.time_ns(1, kMaxTimeNs); });
  read("load", [&](const Value& value) {
    workload.load = value.share();
    if (workload.load == 0) value.refuse("no flow would ever arrive");
  });
  read("sample", [&](const Value& value) {
    workload.sample_bytes =
        lower_case(trimmed(value.text)) == "all" ? UINT64_MAX : value.bytes(1'000'000, kMaxFlowBytes);
  });
  workload.sizes = {{{real(workload.bytes), 1}}};
  read("sizes", [&](const Value& value) { workload.sizes = files.sizes(value.text); });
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
  allow(workload.kind == Workload::Kind::kAllReduce, "to the all-reduce workload", {"algorithm"});
  allow(workload.is_collective(), "to NCCL's collectives", {"sample"});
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
      traffic->flows.push_back({sender, to, entry.get("flow.size").bytes(Traffic::kEndless, kMaxFlowBytes),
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

void fit_job(const Settings& settings, const TrafficFile& listed, Scenario& scenario) {
  Workload& workload = scenario.workload;
  const Gpus& gpus = scenario.shape.gpus;
  const std::string all = fmt::format("{} {}", gpus.count(), gpus.per_host > 1 ? "GPUs" : "hosts");
  if (listed.traffic && listed.highest_node.count(0, kMaxHosts) >= gpus.count())
    listed.highest_node.refuse(fmt::format("out of range: the fabric has {}, counted from 0", all));
  if (const Value* ranks = settings.find("workload.ranks")) {
    if (workload.ranks > gpus.count()) ranks->refuse("the fabric has only " + all);
    if (workload.ranks == 1 && workload.kind == Workload::Kind::kPoisson)
      ranks->refuse("flows need two hosts");
    const std::uint32_t fewer = workload.ranks - workload.ranks % gpus.per_host;
    if (workload.is_collective() && fewer != 0 && fewer != workload.ranks)
      ranks->refuse(fmt::format("a collective takes whole hosts: the nearest are {} and {}", fewer,
                                fewer + gpus.per_host));
  }
  if (workload.ranks == 0 || workload.ranks > gpus.count()) workload.ranks = gpus.count();

  if (!listed.traffic || !listed.traffic->has_endless_flows()) return;
  if (scenario.time_limit_ns == kNever) scenario.time_limit_ns = kEndlessRunNs;
  for (const Traffic::Flow& flow : listed.traffic->flows) {
    if (flow.bytes == Traffic::kEndless && flow.from / gpus.per_host == flow.to / gpus.per_host)
      throw InputError(
          "", fmt::format("the endless flow from {} to {} has to leave its host", flow.from, flow.to));
  }
}

// A sample stands for the whole only while nothing changes.
void check_sample(const Scenario& scenario) {
  const bool changes =
      scenario.time_limit_ns != kNever || std::ranges::any_of(scenario.faults, [](const Fault& fault) {
        return fault.at > 0 || fault.until != kNever;
      });
  if (changes && scenario.workload.is_collective() && plan_collective(scenario).scale > 1) {
    throw InputError(
        "",
        "this collective is extrapolated from a sample, which cannot show a time limit or a fault that "
        "begins or ends: give --sample all, or a smaller size");
  }
}

void check_sizes(const Scenario& scenario) {
  const auto check = [](double amount, std::uint64_t limit, std::string_view noun) {
    if (amount > real(limit))
      throw InputError("",
                       fmt::format("the workload has {:.0f} {}, and the limit is {}", amount, noun, limit));
  };
  const Workload& workload = scenario.workload;
  if (workload.kind == Workload::Kind::kNcclAllToAll)  // before a plan is made for each of them
    check(workload.ranks * (real(workload.ranks) / scenario.shape.gpus.per_host - 1), kMaxConnections,
          "connections");
  const Volume volume = volume_of(scenario);
  check(volume.flows, kMaxFlows, "flows");
  check(volume.connections * scenario.connections_per_pair(), kMaxConnections, "connections");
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
  Scenario scenario{.transport = transport, .given = settings.keys()};
  Defects defects;
  settings.read("seed", defects, [&](const Value& value) { scenario.seed = value.whole(0, UINT64_MAX); });
  settings.read("time_limit", defects,
                [&](const Value& value) { scenario.time_limit_ns = value.time_ns(1, kMaxTimeNs); });

  Workload& workload = scenario.workload;
  read_workload(settings, files, defects, workload);
  TrafficFile listed;
  defects.attempt([&] { listed = listed_traffic(description, files); });
  if (listed.traffic) {
    workload.kind = Workload::Kind::kListed;
    workload.listed = listed.traffic;
    workload.ranks = listed.nodes;
  }
  read_stacks(settings, defects, scenario);
  defects.attempt([&] {
    scenario.shape = build_shape(settings, workload.ranks > 0 ? workload.ranks : kDefaultRanks, files);
  });
  defects.throw_if_any();

  check_workload_settings(settings, workload);
  fit_job(settings, listed, scenario);
  const std::uint64_t sockets = std::uint64_t{scenario.srd.ranks} * scenario.shape.hosts;
  if (scenario.srd.ranks > 1 && sockets * sockets > kMaxConnections)
    settings.find("srd.ranks")->refuse("all hosts together would have more than 1,414 ranks");
  check_sizes(scenario);
  scenario.faults = build_faults(description.faults, listed.failures, scenario.shape, scenario.seed);
  check_sample(scenario);
  return scenario;
}

}  // namespace spindrift::sim
