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

std::uint32_t hosts_of(const SimRun& run) {
  return (run.scenario.workload.ranks - 1) / run.scenario.shape.gpus.per_host + 1;
}

ResultJson assumptions_json(const sim::Scenario& scenario) {
  ResultJson json;
  for (const auto& [key, value, source] : sim::assumptions_of(scenario))
    json[key] = {{"value", value}, {"source", source}};
  return json;
}

ResultJson json_of(const Contest& contest) {
  const Measure measure = measure_of(*contest.ranking.front().median);
  ResultJson json{{"conditions", contest.conditions},
                  {"verdict", verdict_of(contest)},
                  {"measure", measure.name},
                  {"unit", measure.unit},
                  {"fastest", ResultJson::array()}};
  for (const Contender& contender : contest.ranking) {
    const SimRun& run = *contender.median;
    if (json["ranking"].size() < contest.level) json["fastest"].push_back(label_in(run));
    const auto if_any_finished = [&](double figure) {
      return contender.finished > 0 ? ResultJson(figure) : ResultJson();
    };
    json["ranking"].push_back({{"label", label_in(run)},
                               {"point", run.point},
                               {"median", json_of(score_of(run))},
                               {"least", if_any_finished(contender.least)},
                               {"most", if_any_finished(contender.most)},
                               {"seeds", contender.seeds},
                               {"finished", contender.finished},
                               {"to_fastest", json_of(handicap_of(contender, contest))},
                               {"reason", reason_for(run)}});
  }
  return json;
}

ResultJson json_of(const SimRun& run) {
  const sim::Outcome& outcome = run.outcome;
  const sim::Summary& summary = run.summary;
  ResultJson json{{"transport", run.transport},
                  {"flows", outcome.planned_flows},
                  {"completed", summary.fct_us.count},
                  {"resent_fraction", summary.retransmitted_fraction},
                  {"fct_us", json_of(summary.fct_us)},
                  {"name", run.name},
                  {"label", run.label},
                  {"network", sim::network_name(run.scenario.transport)},
                  {"seed", run.scenario.seed},
                  {"point", run.point},
                  {"hosts", hosts_of(run)},
                  {"ranks", run.scenario.workload.ranks},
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
  if (const auto& collective = summary.collective) {
    json["collective"] = {{"time_us", collective->time_us},
                          {"algbw_gbytes_per_s", collective->algorithm},
                          {"busbw_gbytes_per_s", collective->bus},
                          {"simulated_share", outcome.collective ? outcome.collective->sampled_share : 1}};
  }
  for (const sim::Swept& swept : run.swept) json["swept"][swept.key] = swept.text;
  json["fabric"] = sim::describe_fabric(run.scenario);
  json["faults"] = sim::describe_faults(run.scenario);
  json["workload"] = sim::describe_workload(run.scenario);
  json["assumptions"] = assumptions_json(run.scenario);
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
  for (const Contest& contest : contests_of(contenders_of(runs))) json["answer"].push_back(json_of(contest));
  return json.dump(2, ' ', false, ResultJson::error_handler_t::replace) + "\n";
}

void write_flows_csv(const std::vector<SimRun>& runs, std::FILE* file) {
  std::fputs("name,transport,hosts,flow,from,to,bytes,start_us,fct_us,slowdown,label,seed,received_bytes\n",
             file);
  for (const SimRun& run : runs) {
    const sim::Topology topology(run.scenario.shape);
    const std::string start = fmt::format("{},{},{}", csv_text(run.name), run.transport, hosts_of(run));
    const std::string label = csv_text(label_of(run));
    const sim::Shape& shape = run.scenario.shape;
    const sim::Traffic* listed = run.scenario.workload.listed.get();
    for (std::size_t index = 0; index < run.outcome.flows.size(); ++index) {
      const sim::Flow& flow = run.outcome.flows[index];
      const double fct_ns = sim::real(flow.ended_at - flow.started_at);
      const std::string end = flow.completed()
                                  ? fmt::format("{:.3f},{:.4f}", fct_ns / kMicrosecond,
                                                fct_ns / sim::ideal_ns(run.scenario, topology, flow))
                                  : ",";
      std::fputs(fmt::format("{},{},{},{},{},{:.3f},{},{},{},{}\n", start, flow_label(run, index),
                             shape.gpu_of(flow.from), shape.gpu_of(flow.to),
                             listed ? listed->flows[flow.tag].bytes : flow.bytes,
                             sim::real(flow.started_at) / kMicrosecond, end, label, run.scenario.seed,
                             flow.received_bytes)
                     .c_str(),
                 file);
    }
  }
}

}  // namespace spindrift::cli
