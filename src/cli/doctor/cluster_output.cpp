#include "cli/doctor/cluster_output.h"

#include <fmt/format.h>

#include <algorithm>

#include "cli/doctor/cluster_checks.h"
#include "cli/doctor/output.h"
#include "cli/report/table.h"
#include "cli/system/process.h"
#include "cli/system/terminal.h"

namespace spindrift::cli::doctor {
namespace {

constexpr std::size_t kMostHostsInMatrix = 32;

double in_microseconds(Nanos time) { return static_cast<double>(time) / kMicrosecond; }

char letter_for(std::size_t fault) { return static_cast<char>('A' + fault); }

std::string cell_for(const ProbeResult& result, const Words& ids) {
  std::string cell = result.connected ? fmt::format("{:.0f}", in_microseconds(result.rtt_ns)) : "";
  for (std::size_t fault = 0; fault < ids.size(); ++fault) {
    if (std::ranges::count(result.findings, ids[fault], &Finding::id) != 0) cell += letter_for(fault);
  }
  return cell;
}

Json ids_json(const std::vector<Finding>& findings) {
  Json ids = Json::array();
  for (const Finding& finding : findings) ids.push_back(finding.id);
  return ids;
}

}  // namespace

void print_matrix(const ClusterSurvey& survey) {
  const std::size_t hosts = survey.members.size();
  if (survey.pairs.empty()) return;
  if (hosts > kMostHostsInMatrix) {
    fmt::print("\nA matrix of over {} hosts would not fit; --json lists every pair.\n", kMostHostsInMatrix);
    return;
  }
  Table table(hosts + 1, Words(hosts + 1, "?"));
  table[0][0].clear();
  for (std::size_t place = 1; place <= hosts; ++place) {
    table[0][place] = std::to_string(place);
    table[place][0] = fmt::format("{:>2} {}", place, survey.members[place - 1].name);
    table[place][place] = "-";
  }
  const Words ids = fault_ids_of(survey);
  for (const Pair& pair : survey.pairs) {
    table[pair.caller + 1][pair.listener + 1] = table[pair.listener + 1][pair.caller + 1] =
        cell_for(pair.result, ids);
  }
  Words legend;
  for (std::size_t fault = 0; fault < ids.size(); ++fault)
    legend.push_back(fmt::format("{} {}", letter_for(fault), printable(ids[fault])));
  if (survey.pairs.size() < hosts * (hosts - 1) / 2) legend.emplace_back("? not probed");
  fmt::print("\n{}\n{}", styled("Round trips in microseconds, and faults", Style::kBold),
             format_table(table));
  if (!legend.empty()) fmt::print("{}\n", join(legend, ", "));
}

void print_cluster_json(const ClusterSurvey& survey, const Checks& checks) {
  Json report = report_json(own_host_name(), checks, {});
  report["hosts"] = report["pairs"] = Json::array();
  for (const Member& member : survey.members) {
    report["hosts"].push_back({{"name", member.name},
                               {"error", member.failure.empty() ? Json() : Json(member.failure)},
                               {"addresses", member.report.addresses},
                               {"facts", member.report.facts},
                               {"findings", ids_json(member.report.findings)}});
  }
  for (const auto& [caller, listener, result] : survey.pairs) {
    report["pairs"].push_back({{"from", survey.members[caller].name},
                               {"to", survey.members[listener].name},
                               {"rtt_us", result.connected ? Json(in_microseconds(result.rtt_ns)) : Json()},
                               {"summary", result.summary},
                               {"findings", ids_json(result.findings)}});
  }
  print_json(report);
}

}  // namespace spindrift::cli::doctor
