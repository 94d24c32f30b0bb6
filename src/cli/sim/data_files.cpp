#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/sim/output.h"

namespace spindrift::cli {
namespace {

using ResultJson = nlohmann::ordered_json;

ResultJson json_of(const sim::Spread& spread) {
  ResultJson json{{"mean", spread.mean},
                  {"p50", spread.p50},
                  {"p99", spread.p99},
                  {"p999", spread.p999},
                  {"max", spread.max}};
  for (ResultJson& figure : json) figure = spread.count > 0 ? figure : ResultJson();
  return json;
}

ResultJson json_of(std::optional<double> figure) { return figure ? ResultJson(*figure) : ResultJson(); }

ResultJson json_of(const SimRun& run) {
  const sim::Outcome& outcome = run.outcome;
  const sim::Summary& summary = run.summary;
  ResultJson json{{"transport", sim::name_of(run.scenario.transport)},
                  {"flows", outcome.planned_flows},
                  {"completed", summary.fct_us.count},
                  {"resent_fraction", summary.resent_fraction},
                  {"fct_us", json_of(summary.fct_us)},
                  {"name", run.scenario.name},
                  {"point", run.point},
                  {"hosts", run.scenario.workload.ranks},
                  {"outcome", name_of(outcome.end)},
                  {"slowdown", json_of(summary.slowdown)},
                  {"short_flow_slowdown", json_of(summary.short_slowdown)},
                  {"goodput_gbps", summary.goodput_gbps},
                  {"flow_goodput_gbps", summary.flow_goodput_gbps},
                  {"packets", outcome.fabric.packets},
                  {"overflow_drops", outcome.fabric.overflow_drops},
                  {"fault_drops", outcome.fabric.fault_drops},
                  {"ecn_marks", outcome.fabric.marks},
                  {"pauses", outcome.fabric.pauses},
                  {"pause_us", sim::real(outcome.fabric.paused_ns) / kMicrosecond},
                  {"peak_queue_bytes", outcome.fabric.peak_queue_bytes},
                  {"link_balance", json_of(outcome.link_balance)}};
  if (!outcome.cause.empty()) json["cause"] = outcome.cause;
  for (const auto& flow : summary.named_flows) json["named_fct_us"][flow.name] = json_of(flow.fct_us);
  if (const auto& times = outcome.step_times) {
    json["step_us"] = {{"total", times->step_ns / kMicrosecond},
                       {"compute", times->compute_ns / kMicrosecond},
                       {"communication", times->communication_ns / kMicrosecond},
                       {"waiting", times->waiting_ns / kMicrosecond}};
  }
  if (const auto& scaling = summary.scaling) {
    json["scaling"] = {
        {"speed_up", scaling->speed_up}, {"efficiency", scaling->efficiency}, {"gamma", scaling->overhead}};
  }
  return json;
}

// Its name or id in the input, else its place there, else its place among the flows that started.
std::string flow_label(const SimRun& run, std::size_t index) {
  const sim::Traffic* traffic = run.scenario.workload.listed.get();
  if (traffic == nullptr) return std::to_string(index + 1);
  const std::uint64_t place = run.outcome.flows[index].tag;
  if (!traffic->names.empty() && !traffic->names[place].empty()) return csv_text(traffic->names[place]);
  return std::to_string(traffic->flows[place].id != 0 ? traffic->flows[place].id : place + 1);
}

}  // namespace

std::string results_json(const std::vector<SimRun>& runs) {
  ResultJson json;
  for (const SimRun& run : runs) json["results"].push_back(json_of(run));
  return json.dump(2, ' ', false, ResultJson::error_handler_t::replace) + "\n";
}

void write_flows_csv(const std::vector<SimRun>& runs, std::FILE* file) {
  std::fputs("name,transport,hosts,flow,from,to,bytes,start_us,fct_us,slowdown\n", file);
  for (const SimRun& run : runs) {
    const sim::Topology topology(run.scenario.shape);
    const std::string start = fmt::format("{},{},{}", csv_text(run.scenario.name),
                                          sim::name_of(run.scenario.transport), run.scenario.workload.ranks);
    for (std::size_t index = 0; index < run.outcome.flows.size(); ++index) {
      const sim::Flow& flow = run.outcome.flows[index];
      const double fct_ns = sim::real(flow.ended_at - flow.started_at);
      const std::string end = flow.completed()
                                  ? fmt::format("{:.3f},{:.4f}", fct_ns / kMicrosecond,
                                                fct_ns / sim::ideal_ns(run.scenario, topology, flow))
                                  : ",";
      std::fputs(fmt::format("{},{},{},{},{},{:.3f},{}\n", start, flow_label(run, index), flow.from, flow.to,
                             flow.bytes, sim::real(flow.started_at) / kMicrosecond, end)
                     .c_str(),
                 file);
    }
  }
}

}  // namespace spindrift::cli
