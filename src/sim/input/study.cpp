#include "sim/input/study.h"

#include <fmt/format.h>

#include <algorithm>

#include "sim/input/parts.h"

namespace spindrift::sim {
namespace {

constexpr std::string_view kTransportNames = "srd|roce|infiniband|tcp";
constexpr std::size_t kMaxPoints = 1000;

std::vector<TransportKind> transports_in(const Value* value) {
  const Value all{.text = "srd,roce,infiniband,tcp"};
  const Value& list = value ? *value : all;
  std::vector<TransportKind> kinds;
  for (const std::string_view word : split_at(list.text, ", \t")) {
    const auto kind =
        static_cast<TransportKind>(Value{list.name, std::string(word), list.origin}.choice(kTransportNames));
    if (std::ranges::count(kinds, kind) == 0) kinds.push_back(kind);
  }
  if (kinds.empty()) list.choice(kTransportNames);
  return kinds;
}

// The flag picks among the cases that name their transport, and replaces any other list.
std::vector<TransportKind> transports_of(const Description& variant, const Request& request) {
  const Value* flag = request.flags.settings.find("transport");
  const Value* own = variant.settings.find("transport");
  if (own == nullptr) return transports_in(flag ? flag : request.scenario.settings.find("transport"));
  std::vector<TransportKind> kinds = transports_in(own);
  std::erase_if(kinds,
                [&](TransportKind kind) { return std::ranges::count(transports_in(flag), kind) == 0; });
  return kinds;
}

Description merged(Description whole, const Description& part) {
  whole.settings.override_with(part.settings);
  whole.faults.insert(whole.faults.end(), part.faults.begin(), part.faults.end());
  whole.flows.insert(whole.flows.end(), part.flows.begin(), part.flows.end());
  return whole;
}

void add_points(const Request& request, const Settings& point_settings, FileCache& files, Study& study) {
  const std::vector<Description> cases = request.cases.empty() ? std::vector<Description>(1) : request.cases;
  for (std::size_t index = 0; index < cases.size(); ++index) {
    Description description = merged(merged(request.scenario, cases[index]), request.flags);
    description.settings.override_with(point_settings);
    if (const Value* sweep = cases[index].settings.find("sweep")) sweep->refuse("a sweep is for all cases");
    const Value* given_name = cases[index].settings.find("name");
    const std::string name = given_name ? given_name->text : fmt::format("case {}", index + 1);
    const std::vector<TransportKind> transports = transports_of(cases[index], request);
    for (const TransportKind transport : transports) {
      if (study.points.size() == kMaxPoints)
        throw InputError("", fmt::format("the limit is {} runs", kMaxPoints));
      Scenario& scenario = study.points.emplace_back(build_scenario(description, transport, files));
      scenario.name = cases.size() == 1 && !given_name ? std::string(name_of(transport))
                      : transports.size() == 1         ? name
                                                       : fmt::format("{}, {}", name_of(transport), name);
    }
  }
}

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

Study plan_study(const Request& request) {
  const Settings settings = merged(request.scenario, request.flags).settings;
  const Value* sweep = settings.find("sweep");
  Study study{.title = settings.find("name") ? settings.find("name")->text : "",
              .is_sweep = sweep != nullptr};
  FileCache files;
  if (sweep == nullptr) {
    add_points(request, {}, files, study);
  } else {
    if (const Value* ranks = settings.find("workload.ranks")) ranks->refuse("the sweep settles that");
    for (const std::uint32_t ranks : read_numbers(*sweep, 1, kMaxHosts)) {
      Settings point_settings;
      point_settings.set("workload.ranks", {sweep->name, std::to_string(ranks), sweep->origin});
      add_points(request, point_settings, files, study);
    }
  }
  if (study.points.empty())
    request.flags.settings.find("transport")->refuse("no case of the scenario uses it");
  return study;
}

std::string_view name_of(TransportKind transport) {
  return split_at(kTransportNames, "|")[static_cast<std::size_t>(transport)];
}

}  // namespace spindrift::sim
