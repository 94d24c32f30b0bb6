#include <cmath>
#include <nlohmann/json.hpp>

#include "cli/system/terminal.h"
#include "cli/top/formats.h"

namespace spindrift::cli::top {
namespace {

using Json = nlohmann::json;

// Names become those of metrics.
bool is_plain_name(const std::string& name) {
  return !name.empty() &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == std::string::npos;
}

void read_field(const std::string& name, const Json& value, Snapshot& snapshot) {
  if (value.is_number()) snapshot.numbers[name] = value;
  if (value.is_string()) snapshot.texts[name] = printable(value.get<std::string>());
  if (!value.is_array()) return;
  for (const Json& item : value) snapshot.series[name].push_back(item.is_number() ? item.get<double>() : 0);
}

Json number_of(double value) {
  return value >= 0 && value < 0x1p64 && value == std::floor(value) ? Json(static_cast<std::uint64_t>(value))
                                                                    : Json(value);
}

Json& field_of(Json& object, const std::string& name) {
  const std::size_t dot = name.find('.');
  return dot == std::string::npos ? object[name] : object[name.substr(0, dot)][name.substr(dot + 1)];
}

Json endpoint_json(const Reading& reading) {
  Json object = Json::object();
  for (const auto& [name, value] : reading.snapshot.numbers) field_of(object, name) = number_of(value);
  for (const auto& [name, text] : reading.snapshot.texts) field_of(object, name) = text;
  for (const auto& [name, values] : reading.snapshot.series) {
    for (const double value : values) field_of(object, name).push_back(number_of(value));
  }
  object["pid"] = reading.pid;  // as we see it, which in a container it does not
  object["command"] = reading.command;
  object["rank"] = reading.rank ? Json(*reading.rank) : Json();
  object["answered"] = reading.answered;
  object["per_second"] = nullptr;
  if (const auto& rates = reading.rates) {
    object["per_second"] = {{"sent_bits", rates->sent_bits},         {"received_bits", rates->received_bits},
                            {"shm_sent_bits", rates->shm_sent_bits}, {"packets_sent", rates->packets_sent},
                            {"operations", rates->operations},       {"repairs", rates->repairs},
                            {"socket_drops", rates->socket_drops}};
  }
  return object;
}

}  // namespace

std::optional<Snapshot> parse_snapshot(std::string_view json) {
  const Json object = Json::parse(json, nullptr, /*allow_exceptions=*/false);
  if (!object.is_object()) return std::nullopt;
  Snapshot snapshot;
  for (const auto& [name, value] : object.items()) {
    if (!is_plain_name(name)) continue;
    read_field(name, value, snapshot);
    if (!value.is_object()) continue;
    const std::string prefix = name + ".";
    for (const auto& [inner_name, inner_value] : value.items()) {
      if (is_plain_name(inner_name)) read_field(prefix + inner_name, inner_value, snapshot);
    }
  }
  if (snapshot.number("format") != 1) return std::nullopt;
  return snapshot;
}

std::string to_json(const Readings& readings) {
  Json endpoints = Json::array();
  for (const Reading& reading : readings.endpoints) endpoints.push_back(endpoint_json(reading));
  Json line{{"host", readings.host}, {"endpoints", endpoints}, {"hidden_pids", readings.hidden_pids}};
  if (!readings.error.empty()) line["error"] = readings.error;
  return line.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace spindrift::cli::top
