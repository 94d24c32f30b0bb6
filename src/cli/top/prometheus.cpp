#include <fmt/format.h>

#include <algorithm>

#include "cli/system/text.h"
#include "cli/top/formats.h"

namespace spindrift::cli::top {
namespace {

std::string label(std::string_view name, std::string_view value) {
  std::string text = fmt::format("{}=\"", name);
  for (const char letter : value) {
    if (letter == '"' || letter == '\\') text += '\\';
    text += letter;
  }
  return text + '"';
}

// All other fields only ever rise.
bool is_gauge(const std::string& field) {
  static const Words kLevels{"transport.paths_used",           "udp.path_sockets", "udp.socket_buffer_bytes",
                             "messages.unexpected_peak_bytes", "xdp.queues",       "xdp.steered_rails"};
  return field.starts_with("now.") || field.starts_with("memory.") || field.ends_with("_us") ||
         contains(kLevels, field);
}

// The format wants all samples of a metric together.
class Metrics {
 public:
  void add(const std::string& name, bool gauge, std::string_view help, std::string_view labels,
           double value) {
    std::string& text = families_[name];
    if (text.empty())
      text = fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, gauge ? "gauge" : "counter");
    text += fmt::format("{}{{{}}} {:.15g}\n", name, labels, value);
  }

  void add_field(const std::string& field, std::string_view labels, double value) {
    std::string name = "spindrift_" + field;
    std::ranges::replace(name, '.', '_');
    if (name.ends_with("_us")) {
      name.replace(name.size() - 2, 2, "seconds");
      value /= 1e6;
    }
    add(is_gauge(field) ? name : name + "_total", is_gauge(field), "The endpoint's " + field, labels, value);
  }

  std::string text() const {
    std::string all;
    for (const auto& [name, text] : families_) all += text;
    return all;
  }

 private:
  std::map<std::string, std::string> families_;
};

void add_endpoint(const Reading& reading, Metrics& metrics) {
  const Snapshot& snapshot = reading.snapshot;
  const std::string labels = fmt::format(R"(pid="{}",endpoint="{}")", reading.pid, reading.descriptor);
  metrics.add("spindrift_endpoint_up", true, "Whether the endpoint answered", labels,
              reading.answered ? 1 : 0);
  metrics.add("spindrift_endpoint_info", true, "What the endpoint belongs to",
              join({labels, label("command", reading.command),
                    label("rank", reading.rank ? std::to_string(*reading.rank) : ""),
                    label("host", snapshot.text("host")), label("interface", snapshot.text("interface")),
                    label("address", snapshot.text("address"))},
                   ","),
              1);
  if (!reading.answered) return;
  const std::string with_peer = labels + "," + label("peer", snapshot.text("now.slowest_peer"));
  for (const auto& [field, value] : snapshot.numbers) {
    if (field != "format" && field != "pid")
      metrics.add_field(field, field.starts_with("now.slowest_peer") ? with_peer : labels, value);
  }
  for (const auto& [field, values] : snapshot.series) {
    const char* index_name = field.ends_with("_path") ? "path" : field.ends_with("_rail") ? "rail" : "index";
    for (std::size_t index = 0; index < values.size(); ++index)
      metrics.add_field(field, fmt::format(R"({},{}="{}")", labels, index_name, index), values[index]);
  }
}

}  // namespace

std::string to_prometheus(const Readings& readings) {
  Metrics metrics;
  metrics.add("spindrift_endpoints", true, "This user's open endpoints", label("host", readings.host),
              static_cast<double>(readings.endpoints.size()));
  metrics.add("spindrift_hidden_processes", true, "This user's processes whose endpoints cannot be read",
              label("host", readings.host), static_cast<double>(readings.hidden_pids.size()));
  for (const Reading& reading : readings.endpoints) add_endpoint(reading, metrics);
  return metrics.text();
}

}  // namespace spindrift::cli::top
