#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "cli/bench/output.h"
#include "cli/system/terminal.h"

namespace spindrift::cli::bench {
namespace {

std::string cell_of(std::optional<double> figure) { return figure ? format_figure(*figure) : "-"; }
std::string csv_number(std::optional<double> figure) { return figure ? fmt::format("{:.6g}", *figure) : ""; }

Words figures_row(const Measured& measured, const ResultPoint& point) {
  return {format_size(point.bytes),           measured.provider,
          cell_of(point.latency_us[kMedian]), cell_of(point.latency_us[kP99]),
          cell_of(point.latency_us[kP999]),   cell_of(point.gbps()),
          cell_of(point.per_second / 1e3)};
}

}  // namespace

Words describe_setting(const Results& results) {
  Words lines;
  for (const Measured& measured : results.providers) {
    if (!measured.remote) continue;
    const EndpointCard& local = *measured.local;
    if (lines.empty()) {
      lines.push_back(results.plan.host.empty()
                          ? fmt::format("Two processes on {}, with libfabric {}", local.host, local.libfabric)
                          : fmt::format("From {} (libfabric {}) to {} (libfabric {})", local.host,
                                        local.libfabric, measured.remote->host, measured.remote->libfabric));
    }
    lines.push_back(fmt::format(
        "{}{}: {}", measured.provider, local.provider == measured.provider ? "" : " (" + local.provider + ")",
        measured.through_shared_memory ? "through shared memory; --no-shm measures its UDP transport"
                                       : "over " + local.domain));
  }
  return lines;
}

std::string describe(Operation operation) {
  return std::array{"Messages: latency is half a round trip",
                    "RMA writes: latency is until delivery is confirmed",
                    "RMA reads: latency is until the data has come"}[static_cast<std::size_t>(operation)];
}

std::string simulator_hint(const Results& results) {
  for (const Measured& measured : results.providers) {
    if (const auto fit = measured.fit(Operation::kSend); fit && fit->is_good()) {
      return fmt::format(
          "To simulate hosts like these under {}: spindrift sim --alpha {:.3f}us --beta {:.4g}ns/B --kernel "
          "off --transport spindrift,tcp",
          measured.provider, fit->alpha_us, fit->beta_ns_per_byte);
    }
  }
  return "";
}

std::string poor_fit_warning(const Results& results) {
  for (const Measured& measured : results.providers) {
    for (const Operation operation : results.plan.operations) {
      if (const auto fit = measured.fit(operation); fit && !fit->is_good()) {
        return fmt::format(
            "A fit with R² under {} or an error over {:.0f}% is poor, and gives no α or β: measure on idle "
            "hosts, or narrow --sizes.",
            HockneyFit::kLeastGoodRSquared, 100 * HockneyFit::kWorstGoodError);
      }
    }
  }
  return "";
}

std::string ratio_legend(const Results& results) {
  const auto has_points = [](const Measured& measured) { return !measured.points.empty(); };
  if (!has_points(results.baseline()) || std::ranges::count_if(results.providers, has_points) < 2) return "";
  return fmt::format("× is how many times as fast as {}: above 1 is better, for latency too.",
                     results.baseline().provider);
}

Table figures_table(const Results& results, Operation operation) {
  Table table{{"Size", "Provider", "p50 µs", "p99 µs", "p99.9 µs", "Gb/s", "kops/s"}};
  if (!ratio_legend(results).empty()) table[0].insert(table[0].end(), {"p50 ×", "Gb/s ×"});
  for (const std::uint64_t bytes : results.plan.sizes) {
    const ResultPoint* baseline = results.baseline().find(operation, bytes);
    const std::size_t first_row = table.size();
    for (const Measured& measured : results.providers) {
      const ResultPoint* point = measured.find(operation, bytes);
      if (point == nullptr) continue;
      Words& row = table.emplace_back(figures_row(measured, *point));
      if (table.size() > first_row + 1) row[0].clear();
      if (baseline == nullptr || point == baseline) continue;
      row.push_back(fmt::format("{:.2f}", point->latency_speed_up(*baseline)));
      row.push_back(fmt::format("{:.2f}", point->stream_speed_up(*baseline)));
    }
  }
  return table;
}

Table fits_table(const Results& results) {
  Table table{{"Operation", "Provider", "α µs", "β ns/B", "n½ bytes", "R²", "Worst error"}};
  for (const Operation operation : results.plan.operations) {
    for (const Measured& measured : results.providers) {
      if (const auto fit = measured.fit(operation)) {
        const auto term = [&](std::optional<double> figure) {
          return cell_of(fit->is_good() ? figure : std::nullopt);
        };
        table.push_back({name_of(operation), measured.provider, term(fit->alpha_us),
                         term(fit->beta_ns_per_byte), term(fit->half_speed_bytes()),
                         fmt::format("{:.3f}", fit->r_squared),
                         fmt::format("{:.0f}%", 100 * fit->worst_error)});
      }
    }
  }
  return table;
}

std::string results_text(const Results& results) {
  std::string text;
  for (const std::string& line : describe_setting(results)) text += line + "\n";
  const auto add = [&](const std::string& title, const Table& table) {
    if (table.size() > 1) text += fmt::format("\n{}\n{}", styled(title, Style::kBold), format_table(table));
  };
  for (const Operation operation : results.plan.operations)
    add(describe(operation), figures_table(results, operation));
  if (const std::string legend = ratio_legend(results); !legend.empty())
    text += fmt::format("\n{}\n", legend);
  add("Hockney's model of the median latency: α + β n", fits_table(results));
  for (const std::string& note : {poor_fit_warning(results), simulator_hint(results)}) {
    if (!note.empty()) text += fmt::format("\n{}\n", note);
  }
  if (Words verdict = verdict_against_tcp(results); !verdict.empty()) {
    verdict.front() = styled(verdict.front(), Style::kBold);
    text += fmt::format("\n{}\n", join(verdict, "\n  "));
  }
  return text;
}

std::string results_csv(const Results& results) {
  std::string text = fmt::format(
      "provider,local_host,remote_host,operation,bytes,samples,{}_us,mean_us,window,gbps,"
      "ops_per_second,alpha_us,beta_ns_per_byte,r_squared\n",
      fmt::join(kQuantileNames, "_us,"));
  for (const Measured& measured : results.providers) {
    for (const ResultPoint& point : measured.points) {
      Words row{csv_text(measured.provider), csv_text(measured.local->host), csv_text(measured.remote->host),
                name_of(point.operation),    std::to_string(point.bytes),    std::to_string(point.samples)};
      for (const std::optional<double>& latency_us : point.latency_us) row.push_back(csv_number(latency_us));
      row.insert(row.end(), {csv_number(point.mean_latency_us), std::to_string(point.window),
                             csv_number(point.gbps()), fmt::format("{:.1f}", point.per_second)});
      const std::optional<HockneyFit> fit = measured.fit(point.operation);
      for (const auto field : {&HockneyFit::alpha_us, &HockneyFit::beta_ns_per_byte, &HockneyFit::r_squared})
        row.push_back(fit ? csv_number((*fit).*field) : "");
      text += join(row, ",") + "\n";
    }
  }
  return text;
}

}  // namespace spindrift::cli::bench
