#include <fmt/format.h>

#include <algorithm>

#include "cli/bench/output.h"

namespace spindrift::cli::bench {
namespace {

// Two runs of one provider differ by about this much.
constexpr double kLevelWithin = 1.1;

struct Comparison {
  std::string what;
  std::string figures;
  double speed_up = 1;

  bool is_faster() const { return speed_up > kLevelWithin; }
  bool is_slower() const { return speed_up < 1 / kLevelWithin; }
};

std::string name_point(const ResultPoint& point) {
  return fmt::format("{} {}s", format_size(point.bytes), name_of(point.operation));
}

std::string both_figures(double ours, double theirs, std::string_view unit) {
  return fmt::format("{} against {} {}", format_figure(ours), format_figure(theirs), unit);
}

Comparison compare_latency(const ResultPoint& ours, const ResultPoint& tcp) {
  return {"Latency of " + name_point(ours),
          both_figures(*ours.latency_us[kMedian], *tcp.latency_us[kMedian], "µs"),
          ours.latency_speed_up(tcp)};
}

Comparison compare_rate(const ResultPoint& ours, const ResultPoint& tcp) {
  return {"Rate of " + name_point(ours), both_figures(ours.per_second / 1e3, tcp.per_second / 1e3, "kops/s"),
          ours.stream_speed_up(tcp)};
}

Comparison compare_bandwidth(const ResultPoint& ours, const ResultPoint& tcp) {
  return {"Bandwidth of " + name_point(ours), both_figures(ours.gbps(), tcp.gbps(), "Gb/s"),
          ours.stream_speed_up(tcp)};
}

// Three figures of the first operation, and the worst of all where that is a loss which they do not show.
std::vector<Comparison> telling_comparisons(const Plan& plan, const Measured& ours, const Measured& tcp) {
  const auto compare = [&](auto how, std::uint64_t bytes) {
    return how(*ours.find(plan.operations.front(), bytes), *tcp.find(plan.operations.front(), bytes));
  };
  std::vector<Comparison> telling{compare(compare_latency, plan.sizes.front()),
                                  compare(compare_rate, plan.sizes.front())};
  if (plan.sizes.size() > 1) telling.push_back(compare(compare_bandwidth, plan.sizes.back()));

  std::vector<Comparison> all;
  for (const ResultPoint& point : ours.points) {
    const ResultPoint& theirs = *tcp.find(point.operation, point.bytes);
    all.insert(all.end(), {compare_latency(point, theirs), compare_bandwidth(point, theirs)});
  }
  Comparison worst = std::ranges::min(all, {}, &Comparison::speed_up);
  if (worst.is_slower() && worst.speed_up < std::ranges::min(telling, {}, &Comparison::speed_up).speed_up) {
    worst.what += ", its worst case";
    telling.push_back(worst);
  }
  return telling;
}

const char* headline_for(const std::vector<Comparison>& comparisons) {
  const bool wins = std::ranges::any_of(comparisons, &Comparison::is_faster);
  const bool loses = std::ranges::any_of(comparisons, &Comparison::is_slower);
  if (wins && loses) return "Spindrift is faster than TCP in some cases here, and slower in others.";
  if (wins) return "Spindrift is faster than TCP here.";
  return loses ? "Spindrift is slower than TCP here." : "Spindrift is level with TCP here.";
}

}  // namespace

Words verdict_against_tcp(const Results& results) {
  const Measured* ours = results.of("spindrift");
  const Measured* tcp = results.of("tcp");
  if (ours == nullptr || tcp == nullptr) return {};
  for (const Measured* measured : {ours, tcp}) {
    if (!measured->error.empty())
      return {fmt::format("There is no verdict against TCP, since {} failed.", measured->provider)};
  }
  if (ours->through_shared_memory)
    return {"There is no verdict against TCP, since Spindrift went through shared memory; give --no-shm."};

  const std::vector<Comparison> comparisons = telling_comparisons(results.plan, *ours, *tcp);
  Words lines{headline_for(comparisons)};
  for (const Comparison& comparison : comparisons) {
    lines.push_back(fmt::format("{}: {:.2f} times as fast ({}).", comparison.what, comparison.speed_up,
                                comparison.figures));
  }
  return lines;
}

}  // namespace spindrift::cli::bench
