#include "sim/input/study.h"

#include <fmt/format.h>

#include <algorithm>

#include "sim/chance.h"
#include "sim/input/describe.h"
#include "sim/input/parts.h"

namespace spindrift::sim {
namespace {

constexpr std::string_view kTransportNames = "srd|spindrift|roce|infiniband|tcp";
constexpr std::uint32_t kMaxPoints = 1000;

TransportKind transport_called(const Value& value) {
  const std::string word = lower_case(value.text);
  if (word == "ib") return TransportKind::kInfiniband;
  if (word == "efa") return TransportKind::kSrd;
  return word == "rocev2" ? TransportKind::kRoce : static_cast<TransportKind>(value.choice(kTransportNames));
}

std::vector<TransportKind> transports_in(const Value* value) {
  const Value all{.text = std::string(kTransportNames)};
  const Value& list = value ? *value : all;
  std::vector<TransportKind> kinds;
  for (const std::string_view word : split_at(list.text, ", \t|")) {
    const TransportKind kind = transport_called({list.name, std::string(word), list.origin});
    if (std::ranges::count(kinds, kind) == 0) kinds.push_back(kind);
  }
  if (kinds.empty()) list.choice(kTransportNames);
  return kinds;
}

Description merged(Description whole, const Description& part) {
  whole.settings.override_with(part.settings);
  whole.faults.insert(whole.faults.end(), part.faults.begin(), part.faults.end());
  whole.flows.insert(whole.flows.end(), part.flows.begin(), part.flows.end());
  return whole;
}

Swept swept_value(const std::string& key, const Value& value) {
  constexpr double kAny = 1e18;
  const std::string_view form = Settings::form_of(key);
  Swept swept{key, value.text};
  const auto with = [&](double number, std::string_view unit) {
    return Swept{key, value.text, number, unit};
  };
  if (form == "N") return with(value.number(0, kAny), "");
  if (form == "X") return with(value.ratio(0, kAny), "to 1");
  if (form == "SIZE" && key != "workload.sample") return with(real(value.bytes(0, kMaxFlowBytes)), "bytes");
  if (form == "TIME") return with(real(value.time_ns(0, kMaxTimeNs)) / kMicrosecond, "µs");
  if (form == "SPEED") return with(value.gbps(kAny), "Gb/s");
  if (form == "SHARE") return with(100 * value.share(), "%");
  return form == "COST" ? with(value.ns_per_byte(), "ns/B") : swept;
}

std::vector<Value> values_of(const Sweep& sweep) {
  const Value& list = sweep.values;
  const std::string_view form = Settings::form_of(sweep.key);
  if (form == "LIST" || form == "TEXT" || sweep.key == "seeds" || sweep.key.starts_with("flow."))
    throw InputError(list.origin,
                     fmt::format("{} cannot be swept: give each value in a [[case]]", shown(sweep.key)));
  std::vector<Value> values;
  if (form == "N") {
    for (const std::uint32_t number : read_numbers(list, 0, UINT32_MAX - 1))
      values.push_back({list.name, std::to_string(number), list.origin});
    return values;
  }
  for (const std::string_view text : split_at(list.text, ","))
    values.push_back({list.name, std::string(text), list.origin});
  if (values.empty()) list.refuse("expected values with commas between them");
  return values;
}

class StudyPlanner {
 public:
  explicit StudyPlanner(const StudyRequest& request)
      : request_(request),
        cases_(request.cases.empty() ? std::vector<Description>(1) : request.cases),
        settings_(merged(request.scenario, request.flags).settings) {}

  Study plan() {
    if (const Value* name = settings_.find("name")) study_.title = name->text;
    gather_sweeps();
    add_points_from(0);
    if (study_.points.empty())
      request_.flags.settings.find("transport")->refuse("no case of the scenario uses it");
    check_unused_settings();
    return std::move(study_);
  }

 private:
  // A flag overrides the scenario's sweep of its setting, as it would a single value.
  void gather_sweeps() {
    for (const Description& variant : cases_) {
      if (!variant.sweeps.empty()) variant.sweeps.front().values.refuse("a sweep is for all cases");
    }
    for (const Sweep& sweep : request_.scenario.sweeps) {
      if (!request_.flags.settings.find(sweep.key) &&
          std::ranges::count(request_.flags.sweeps, sweep.key, &Sweep::key) == 0)
        add_sweep(sweep);
    }
    for (const Sweep& sweep : request_.flags.sweeps) {
      if (const Value* value = request_.flags.settings.find(sweep.key))
        value->refuse("the sweep settles that");
      add_sweep(sweep);
    }
  }

  void add_sweep(const Sweep& sweep) {
    if (std::ranges::count(sweeps_, sweep.key, &Sweep::key) > 0)
      sweep.values.refuse("that setting is swept twice");
    const auto has_faults = [](const Description& part) { return !part.faults.empty(); };
    if (sweep.key.starts_with("fault.") && !has_faults(request_.scenario) && !has_faults(request_.flags) &&
        std::ranges::none_of(cases_, has_faults)) {
      sweep.values.refuse("there is no fault to vary");
    }
    if (sweep.key != "seed") return sweeps_.push_back(sweep);
    if (const Value* seeds = settings_.find("seeds")) seeds->refuse("the sweep settles that");
    listed_seeds_ = values_of(sweep);
  }

  void add_points_from(std::size_t sweep) {
    if (sweep == sweeps_.size()) {
      for (std::size_t index = 0; index < cases_.size(); ++index) add_case(index);
      return;
    }
    for (const Value& value : values_of(sweeps_[sweep])) {
      chosen_.push_back(value);
      add_points_from(sweep + 1);
      chosen_.pop_back();
    }
  }

  Description description_of(const Description& variant, bool on_measured_hosts) const {
    Description description = merged(request_.scenario, variant);
    if (on_measured_hosts) description.settings.override_with(request_.measured_hosts);
    description = merged(description, request_.flags);
    for (std::size_t index = 0; index < sweeps_.size(); ++index) {
      const std::string& key = sweeps_[index].key;
      description.settings.replace(key, chosen_[index]);
      if (!key.starts_with("fault.")) continue;
      for (Entry& fault : description.faults) fault.settings.replace(key, chosen_[index]);
    }
    return description;
  }

  TransportKind as_run(TransportKind asked, const Description& variant) const {
    bool on_sockets = false;
    description_of(variant, false).settings.read_choice("srd.mode", on_sockets);
    return asked == TransportKind::kSrd && on_sockets ? TransportKind::kSpindrift : asked;
  }

  // The flag picks among the cases that name their transport, and replaces any other list.
  std::vector<TransportKind> transports_of(const Description& variant) const {
    const Value* flag = request_.flags.settings.find("transport");
    const Value* own = variant.settings.find("transport");
    std::vector<TransportKind> kinds = transports_in(own ? own : settings_.find("transport"));
    const std::vector<TransportKind> wanted = transports_in(flag);
    std::erase_if(kinds, [&](TransportKind kind) {
      return std::ranges::count(wanted, kind) + std::ranges::count(wanted, as_run(kind, variant)) == 0;
    });
    if (as_run(TransportKind::kSrd, variant) != TransportKind::kSrd &&
        std::ranges::count(kinds, TransportKind::kSrd) > 0)
      std::erase(kinds, TransportKind::kSpindrift);
    return kinds;
  }

  void add_case(std::size_t index) {
    const Description& variant = cases_[index];
    const Value* given_name = variant.settings.find("name");
    const std::string name = given_name          ? given_name->text
                             : cases_.size() > 1 ? fmt::format("case {}", index + 1)
                                                 : "";
    const std::vector<TransportKind> transports = transports_of(variant);
    for (const TransportKind asked : transports) {
      const TransportKind kind = as_run(asked, variant);
      StudyPoint point{.transport = split_at(kTransportNames, "|")[static_cast<std::size_t>(asked)],
                       .variant = variants_++};
      if (name.empty() || transports.size() > 1) {
        const std::string suffix = name.empty() ? "" : ", " + name;
        point.name = std::string(point.transport) + suffix;
        point.label = std::string(network_name(kind)) + suffix;
        point.shared_case = name;
      } else {
        const bool is_srd = kind == TransportKind::kSrd || kind == TransportKind::kSpindrift;
        point.name = point.label = name;
        if (is_srd && name.find(network_name(kind)) == std::string::npos)
          point.label += fmt::format(" ({})", network_name(kind));
      }
      for (std::size_t sweep = 0; sweep < sweeps_.size(); ++sweep)
        point.swept.push_back(swept_value(sweeps_[sweep].key, chosen_[sweep]));
      add_seeds(point, description_of(variant, is_software(kind)), kind);
    }
  }

  void add_seeds(StudyPoint& point, Description description, TransportKind kind) {
    for (const Value& seed : seeds_of(description.settings)) {
      if (study_.points.size() == kMaxPoints)
        throw InputError("", fmt::format("the limit is {} runs", kMaxPoints));
      if (!seed.text.empty()) description.settings.replace("seed", seed);
      point.scenario = build_scenario(description, kind, files_);
      study_.points.push_back(point);
    }
  }

  // An empty one leaves the seed as it is.
  std::vector<Value> seeds_of(const Settings& settings) const {
    if (!listed_seeds_.empty()) return listed_seeds_;
    const Value* count = settings.find("seeds");
    if (count == nullptr) return {Value()};
    const Value* given = settings.find("seed");
    const std::uint64_t first = given ? given->whole(0, UINT64_MAX) : 1;
    std::vector<Value> seeds(count->count(1, kMaxPoints));
    for (std::size_t index = 0; index < seeds.size(); ++index)
      seeds[index].text = std::to_string(first + index);
    return seeds;
  }

  void check_unused_settings() {
    const auto uses = [&](TransportKind kind) {
      return std::ranges::any_of(study_.points,
                                 [&](const StudyPoint& point) { return point.scenario.transport == kind; });
    };
    if (uses(TransportKind::kSpindrift)) return;
    for (const std::string_view name :
         {"ranks", "coalescing", "socket_buffer", "nic_queue", "call_cost", "byte_cost"}) {
      const Value* value = settings_.find(fmt::format("srd.{}", name));
      if (value != nullptr && uses(TransportKind::kSrd))
        value->refuse("it needs the transport spindrift, or srd.mode = sockets");
    }
    if (!uses(TransportKind::kTcp) && !request_.measured_hosts.keys().empty())
      study_.notes.emplace_back(
          "--host-costs changes nothing here: only spindrift and tcp pay them, and NICs do not");
  }

  const StudyRequest& request_;
  std::vector<Description> cases_;
  Settings settings_;  // of the scenario and the flags
  std::vector<Sweep> sweeps_;
  std::vector<Value> chosen_;  // for each of them
  std::vector<Value> listed_seeds_;
  std::size_t variants_ = 0;
  FileCache files_;
  Study study_;
};

}  // namespace

const TrafficFile& FileCache::traffic(const std::string& path, double ns_per_start_unit) {
  const std::pair key(path, ns_per_start_unit);
  if (!traffic_.contains(key)) traffic_[key] = read_traffic_file(path, ns_per_start_unit);
  return traffic_[key];
}

const Shape& FileCache::topology(const std::string& path) {
  if (!topologies_.contains(path)) topologies_[path] = read_topology_file(path);
  return topologies_[path];
}

const SizeDistribution& FileCache::sizes(const std::string& path) {
  if (!sizes_.contains(path)) sizes_[path] = read_size_distribution(path);
  return sizes_[path];
}

Study plan_study(const StudyRequest& request) { return StudyPlanner(request).plan(); }

}  // namespace spindrift::sim
