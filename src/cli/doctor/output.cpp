#include "cli/doctor/output.h"

#include <fmt/format.h>

#include <cstdio>

#include "cli/doctor/path_checks.h"
#include "cli/report/table.h"
#include "cli/system/terminal.h"

namespace spindrift::cli::doctor {
namespace {

const char* word_for(Severity severity) {
  return std::array{"ok", "warning", "error"}[static_cast<std::size_t>(severity)];
}

std::string coloured(std::string_view text, Severity severity) {
  return styled(text,
                std::array{Style::kGreen, Style::kYellow, Style::kRed}[static_cast<std::size_t>(severity)]);
}

std::string counted(std::ptrdiff_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

Json describe_path(const PathReport& path) {
  const auto microseconds = [&](Nanos time) {
    return path.is_dead() ? Json() : Json(static_cast<double>(time) / kMicrosecond);
  };
  return {{"port", path.port},
          {"sent", path.sent},
          {"lost_out", path.lost_out()},
          {"lost_back", path.lost_back()},
          {"rtt_min_us", microseconds(path.least_rtt_ns)},
          {"rtt_p50_us", microseconds(path.median_rtt_ns)},
          {"mtu", path.mtu == 0 ? Json() : Json(path.mtu)},
          {"via", path.via.empty() ? Json() : Json(path.via)}};
}

Json describe_rail(const RailReport& rail) {
  Json paths = Json::array();
  for (const PathReport& path : rail.paths) paths.push_back(describe_path(path));
  return {{"interface", rail.interface},
          {"local", io::host_text(rail.local)},
          {"remote", io::host_text(rail.remote)},
          {"hops", rail.hops ? Json(*rail.hops) : Json()},
          {"routes", rail.routes ? Json(*rail.routes) : Json()},
          {"paths", paths}};
}

}  // namespace

std::vector<Finding> findings_of(const Checks& checks) {
  std::vector<Finding> all;
  for (const Check& check : checks) all.insert(all.end(), check.findings.begin(), check.findings.end());
  return all;
}

Severity worst_of(const Checks& checks) {
  Severity worst = Severity::kNone;
  for (const Finding& finding : findings_of(checks)) worst = std::max(worst, finding.severity);
  return worst;
}

void print_checks(const Checks& checks) {
  for (const Check& check : checks) {
    const Severity worst = worst_of({check});
    const std::string rest =
        check.summary.empty() ? check.name : fmt::format("{:<11} {}", check.name, printable(check.summary));
    fmt::print("{} {}\n", coloured(fmt::format("{:<8}", word_for(worst)), worst), rest);
    // Unwrapped, so that a cure can be pasted.
    for (const Finding& finding : check.findings) {
      fmt::print("  {}: {}\n    {} {}\n", coloured(finding.id, finding.severity), printable(finding.problem),
                 styled("cure:", Style::kBold), printable(finding.cure));
    }
  }
  std::fflush(stdout);
}

void print_paths(const RailReport& rail) {
  Table table = {{"port", "sent", "lost out", "lost back", "least RTT", "median RTT", "MTU", "via"}};
  for (const PathReport& path : rail.paths) {
    const auto delay = [&](Nanos time) { return path.is_dead() ? "-" : format_delay(time); };
    table.push_back({std::to_string(path.port), std::to_string(path.sent), std::to_string(path.lost_out()),
                     std::to_string(path.lost_back()), delay(path.least_rtt_ns), delay(path.median_rtt_ns),
                     path.mtu == 0 ? "-" : std::to_string(path.mtu), path.via.empty() ? "-" : path.via});
  }
  const std::string heading = fmt::format("{} to {}", printable(rail.interface), io::host_text(rail.remote));
  fmt::print("\n{}\n{}", styled(heading, Style::kBold), format_table(table));
}

void print_verdict(const Checks& checks, bool as_listener) {
  const std::vector<Finding> findings = findings_of(checks);
  const auto errors = std::ranges::count(findings, Severity::kError, &Finding::severity);
  const std::string verdict = findings.empty()
                                  ? "Found nothing wrong"
                                  : fmt::format("Found {} and {}", counted(errors, "error"),
                                                counted(std::ssize(findings) - errors, "warning"));
  fmt::print("\n{}\n", coloured(verdict + (as_listener ? " on this host." : "."), worst_of(checks)));
}

Json report_json(const std::string& host, const Checks& checks, const std::vector<RailReport>& rails) {
  Json report = {{"format", 1},
                 {"host", host},
                 {"status", word_for(worst_of(checks))},
                 {"findings", Json::array()},
                 {"checks", Json::array()},
                 {"rails", Json::array()}};
  for (const Check& check : checks) {
    report["checks"].push_back(
        {{"name", check.name}, {"status", word_for(worst_of({check}))}, {"summary", check.summary}});
    for (const Finding& finding : check.findings) {
      report["findings"].push_back({{"id", finding.id},
                                    {"severity", word_for(finding.severity)},
                                    {"check", check.name},
                                    {"problem", finding.problem},
                                    {"cure", finding.cure}});
      if (!finding.hosts.empty()) report["findings"].back()["hosts"] = finding.hosts;
    }
  }
  for (const RailReport& rail : rails) report["rails"].push_back(describe_rail(rail));
  return report;
}

void print_json(const Json& report) {
  fmt::print("{}\n", report.dump(2, ' ', true, Json::error_handler_t::replace));
}

}  // namespace spindrift::cli::doctor
