#include "cli/run/counters.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>
#include <set>
#include <utility>

#include "cli/system/terminal.h"
#include "cli/system/text.h"

namespace spindrift::cli {
namespace {

// The files of one job, read across.
class Endpoints {
 public:
  explicit Endpoints(const std::vector<Path>& files) {
    for (const Path& file : files) {
      auto counters =
          nlohmann::json::parse(read_file(file).value_or(""), nullptr, /*allow_exceptions=*/false);
      if (counters.is_object() && counters["format"] == 1) counters_.push_back(counters.flatten());
    }
  }

  std::size_t size() const { return counters_.size(); }

  // In rising order, without zeros: those are endpoints that had nothing to count or measure.
  std::vector<double> numbers(const char* pointer) const {
    std::vector<double> found;
    for (const nlohmann::json& counters : counters_) {
      const auto value = counters.find(pointer);
      if (value != counters.end() && value->is_number() && *value > 0) found.push_back(*value);
    }
    std::sort(found.begin(), found.end());
    return found;
  }

  double sum(const char* pointer) const {
    const std::vector<double> found = numbers(pointer);
    return std::accumulate(found.begin(), found.end(), 0.0);
  }

  // 0 is the least, 1 the greatest.
  double quantile(const char* pointer, double fraction) const {
    const std::vector<double> found = numbers(pointer);
    return found.empty() ? 0
                         : found[static_cast<std::size_t>(fraction * static_cast<double>(found.size() - 1))];
  }

  Words distinct(const char* pointer) const {
    std::set<std::string> found;
    for (const nlohmann::json& counters : counters_) {
      const auto value = counters.find(pointer);
      if (value != counters.end() && value->is_string()) found.insert(printable(value->get<std::string>()));
    }
    return {found.begin(), found.end()};
  }

  // Of the endpoint with the greatest figure; empty if all are zero.
  std::string host_with_most(const char* pointer) const {
    const double most = quantile(pointer, 1);
    for (const nlohmann::json& counters : counters_) {
      const nlohmann::json host = counters.value("/host", nlohmann::json());
      if (most > 0 && counters.value(pointer, nlohmann::json()) == most && host.is_string())
        return printable(host.get<std::string>());
    }
    return "";
  }

 private:
  std::vector<nlohmann::json> counters_;
};

std::string count_of(std::size_t count, const char* noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string summarize_network(const Endpoints& endpoints) {
  const double packets = endpoints.sum("/transport/packets_sent");
  if (packets == 0) return "  network        unused\n";
  const double repairs = endpoints.sum("/transport/repairs");
  return fmt::format(
      "  network        {} in {:.0f} packets\n"
      "  repairs        {:.0f} ({:.2f}% of packets); {:.0f} tail probes\n"
      "  paths          up to {:.0f} from one endpoint, rested {:.0f} times\n"
      "  round trip     least {:.0f} us, median {:.0f} us, worst p99 {:.0f} us\n",
      format_bytes(endpoints.sum("/transport/bytes_sent")), packets, repairs, 100 * repairs / packets,
      endpoints.sum("/transport/tail_probes"), endpoints.quantile("/transport/paths_used", 1),
      endpoints.sum("/transport/path_rests"), endpoints.quantile("/transport/rtt_min_us", 0),
      endpoints.quantile("/transport/rtt_p50_us", 0.5), endpoints.quantile("/transport/rtt_p99_us", 1));
}

std::string summarize_bypass(const Endpoints& endpoints) {
  if (endpoints.distinct("/xdp/mode").empty() || endpoints.sum("/transport/packets_sent") == 0) return "";
  const auto percent = [&](const char* part, const char* all) {
    return 100 * endpoints.sum(part) / std::max({endpoints.sum(all), endpoints.sum(part), 1.0});
  };
  return fmt::format("  kernel bypass  {:.1f}% of packets sent, {:.1f}% of those received\n",
                     percent("/xdp/packets_sent", "/transport/packets_sent"),
                     percent("/xdp/packets_received", "/transport/packets_received"));
}

// Where to look first.
std::string summarize_worst_hosts(const Endpoints& endpoints) {
  Words worst;
  for (const auto& [pointer, what] :
       {std::pair("/transport/rtt_p99_us", "round trip"), std::pair("/transport/repairs", "repairs")}) {
    if (const std::string host = endpoints.host_with_most(pointer); !host.empty())
      worst.push_back(fmt::format("{} on {}", what, host));
  }
  if (worst.empty() || endpoints.distinct("/host").size() < 2) return "";
  return fmt::format("  worst          {}\n", join(worst, ", "));
}

// A line for each, and none for a healthy job.
std::string summarize_troubles(const Endpoints& endpoints) {
  struct Trouble {
    const char* pointer;
    const char* label;
    const char* what;
  };
  std::string text;
  for (const auto& [pointer, label, what] :
       {Trouble{"/udp/socket_drops", "overflow", "packets found a socket buffer full"},
        Trouble{"/xdp/receive_drops", "overflow", "packets found a receive ring full"},
        Trouble{"/xdp/send_drops", "overflow", "packets found a send ring full"},
        Trouble{"/transport/corrupt_packets", "corrupt", "packets had a wrong checksum or seal"},
        Trouble{"/transport/peers_timed_out", "timed out", "silent peers were given up"}}) {
    if (const double count = endpoints.sum(pointer); count > 0)
      text += fmt::format("  {:<15}{:.0f} {}, most on {}\n", label, count, what,
                          endpoints.host_with_most(pointer));
  }
  return text;
}

}  // namespace

CounterFiles::CounterFiles(Path folder) : folder_(std::move(folder)), before_(read_stamps()) {}

std::vector<Path> CounterFiles::written() const {
  std::vector<Path> files;
  for (const auto& [file, stamp] : read_stamps()) {
    if (const auto old = before_.find(file); old == before_.end() || old->second != stamp)
      files.push_back(file);
  }
  return files;
}

CounterFiles::Stamps CounterFiles::read_stamps() const {
  Stamps stamps;
  for (const Path& file : list_folder(folder_)) {
    if (!file.filename().string().starts_with("spindrift-") || file.extension() != ".json") continue;
    std::error_code error;
    stamps[file] = std::filesystem::last_write_time(file, error);
  }
  return stamps;
}

std::string summarize_counters(const std::vector<Path>& files) {
  const Endpoints endpoints(files);
  std::string text = fmt::format("{} on {}, over {}\n", count_of(endpoints.size(), "endpoint"),
                                 count_of(endpoints.distinct("/host").size(), "host"),
                                 join(endpoints.distinct("/interface"), ", "));
  text += summarize_network(endpoints) + summarize_bypass(endpoints) + summarize_worst_hosts(endpoints) +
          summarize_troubles(endpoints);
  const double malformed = endpoints.sum("/transport/malformed_packets");
  const double stray = endpoints.sum("/transport/stray_packets");
  if (malformed + stray > 0) {
    text += fmt::format("  dropped        {:.0f} malformed and {:.0f} stray packets\n", malformed, stray);
  }
  if (endpoints.size() < files.size()) {
    text += fmt::format("  unreadable     {}\n", count_of(files.size() - endpoints.size(), "counter file"));
  }
  return text + "  shared memory  " + format_bytes(endpoints.sum("/shm/bytes_sent"));
}

}  // namespace spindrift::cli
