#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/bench/bench.h"
#include "cli/bench/output.h"
#include "cli/system/terminal.h"
#include "sim/input/text.h"

namespace spindrift::cli::bench {
namespace {

using Json = nlohmann::json;

Json or_null(std::optional<double> figure) { return figure ? Json(*figure) : Json(); }

Json card_json(const std::optional<EndpointCard>& card) {
  if (!card) return {};
  return {{"host", card->host},
          {"provider", card->provider},
          {"domain", card->domain},
          {"libfabric", card->libfabric}};
}

Json point_json(const ResultPoint& point) {
  Json latency{{"mean", point.mean_latency_us}};
  for (std::size_t index = 0; index < kQuantiles.size(); ++index)
    latency[kQuantileNames[index]] = or_null(point.latency_us[index]);
  return {{"operation", name_of(point.operation)},
          {"bytes", point.bytes},
          {"samples", point.samples},
          {"latency_us", latency},
          {"window", point.window},
          {"gbps", point.gbps()},
          {"ops_per_second", point.per_second}};
}

Json measured_json(const Measured& measured, const Plan& plan) {
  Json object{{"provider", measured.provider},
              {"local", card_json(measured.local)},
              {"remote", card_json(measured.remote)},
              {"shared_memory", measured.through_shared_memory},
              {"error", measured.error.empty() ? Json() : Json(printable(measured.error))},
              {"points", Json::array()},
              {"hockney", Json::object()}};
  for (const ResultPoint& point : measured.points) object["points"].push_back(point_json(point));
  for (const Operation operation : plan.operations) {
    if (const auto fit = measured.fit(operation)) {
      object["hockney"][name_of(operation)] = {{"alpha_us", fit->alpha_us},
                                               {"beta_ns_per_byte", fit->beta_ns_per_byte},
                                               {"half_speed_bytes", or_null(fit->half_speed_bytes())},
                                               {"r_squared", fit->r_squared},
                                               {"worst_error", fit->worst_error},
                                               {"good", fit->is_good()}};
    }
  }
  return object;
}

const Json& choose_result(const Json& results, const std::string& provider) {
  Words names;
  for (const Json& result : results) names.push_back(result.at("provider"));
  const std::string wanted = !provider.empty() ? provider : names.size() == 1 ? names[0] : "spindrift";
  if (!contains(names, wanted))
    throw BenchError(
        fmt::format("no results for {}; --host-provider can choose among: {}", wanted, join(names, ", ")));
  return results.at(std::ranges::find(names, wanted) - names.begin());
}

}  // namespace

std::string results_json(const Results& results) {
  Json all = Json::array();
  for (const Measured& measured : results.providers) all.push_back(measured_json(measured, results.plan));
  return Json{{"results", all}, {"verdict", verdict_against_tcp(results)}}.dump(2) + "\n";
}

Result<HostCostSettings> read_host_costs(const std::string& path, const std::string& provider) {
  try {
    const Json file = Json::parse(sim::read_text(path));
    const Json& fits = choose_result(file.at("results"), provider).at("hockney");
    if (!fits.contains("send"))
      throw BenchError("it has no fit for messages, which needs `send` at three sizes");
    const auto term = [&](const char* name, const char* unit, double most) {
      const double value = fits.at("send").at(name);
      if (value < 0 || value > most)
        throw BenchError(fmt::format("{} is {:g}, and must be from 0 to {:g}", name, value, most));
      return fmt::format("{}{}", value, unit);
    };
    HostCostSettings costs{term("alpha_us", "us", 1e6), term("beta_ns_per_byte", "ns/B", 8e3)};
    const HockneyFit quality{.r_squared = fits.at("send").value("r_squared", 1.0),
                             .worst_error = fits.at("send").value("worst_error", 0.0)};
    if (!quality.is_good())
      tell(printable(path) +
           ": the fit is poor, so its α and β may mislead; measure again with narrower --sizes");
    return costs;
  } catch (const sim::InputError& error) {
    return fail(printable(error.what()));
  } catch (const BenchError& failure) {
    return fail(printable(fmt::format("{}: {}", path, failure.what())));
  } catch (const Json::exception& error) {
    const std::string_view cause = error.what();
    return fail(printable(fmt::format("{}: not what `spindrift bench --json` prints:{:.200}", path,
                                      cause.substr(cause.find(']') + 1))));
  }
}

}  // namespace spindrift::cli::bench
