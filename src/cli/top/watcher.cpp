#include "cli/top/watcher.h"

#include <algorithm>
#include <charconv>
#include <thread>

#include "cli/system/environment.h"
#include "cli/system/process.h"
#include "cli/system/terminal.h"
#include "cli/top/formats.h"
#include "io/clock.h"

namespace spindrift::cli::top {
namespace {

constexpr Nanos kAnswerLimitNs = 500 * kMillisecond;
// A rank has hundreds of descriptors, and seldom opens another endpoint.
constexpr Nanos kSearchIntervalNs = 5 * kSecond;

std::string command_of(pid_t pid) {
  std::string name = read_file(process_folder(pid) / "comm").value_or("");
  if (name.ends_with('\n')) name.pop_back();
  return printable(name);
}

std::optional<std::uint32_t> rank_of(pid_t pid) {
  const Environment environment =
      parse_environment(split(read_file(process_folder(pid) / "environ").value_or(""), '\0'));
  for (const char* name : {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "RANK", "SLURM_PROCID"}) {
    const std::string text = value_of(environment, name);
    std::uint32_t rank = 0;
    if (std::from_chars(text.data(), text.data() + text.size(), rank).ec == std::errc()) return rank;
  }
  return std::nullopt;
}

std::optional<Rates> rates_between(const Snapshot& before, const Snapshot& after) {
  const auto rise = [&](const char* name) {
    return after.number(name).value_or(0) - before.number(name).value_or(0);
  };
  const double seconds = rise("age_us") / 1e6;
  if (!before.number("age_us") || seconds <= 0) return std::nullopt;
  return Rates{.sent_bits = 8 * rise("transport.bytes_sent") / seconds,
               .received_bits = 8 * rise("transport.bytes_received") / seconds,
               .shm_sent_bits = 8 * rise("shm.bytes_sent") / seconds,
               .packets_sent = rise("transport.packets_sent") / seconds,
               .operations = (rise("messages.messages_sent") + rise("messages.reads") +
                              rise("messages.writes") + rise("messages.atomics")) /
                             seconds,
               .repairs = rise("transport.repairs") / seconds,
               .socket_drops =
                   (rise("udp.socket_drops") + rise("xdp.receive_drops") + rise("xdp.send_drops")) / seconds};
}

}  // namespace

Readings Watcher::read() {
  find_processes();
  std::vector<Endpoint*> awaited;
  for (auto& [pid, process] : processes_) {
    for (Endpoint& endpoint : process.endpoints) ask(*awaited.emplace_back(&endpoint));
  }
  const Nanos deadline = io::now() + kAnswerLimitNs;
  for (int pause_ms = 2; !awaited.empty() && io::now() < deadline; pause_ms = std::min(2 * pause_ms, 32)) {
    std::this_thread::sleep_for(std::chrono::milliseconds(pause_ms));
    std::erase_if(awaited, [](Endpoint* endpoint) { return is_settled(*endpoint); });
  }

  Readings readings{.host = printable(own_host_name())};
  for (auto& [pid, process] : processes_) {
    if (std::erase_if(process.endpoints, [](const Endpoint& endpoint) { return endpoint.closed; }) > 0)
      process.next_search_at = 0;
    for (const Endpoint& endpoint : process.endpoints) readings.endpoints.push_back(endpoint.reading);
    if (process.hidden) readings.hidden_pids.push_back(pid);
  }
  return readings;
}

void Watcher::find_processes() {
  std::map<pid_t, Process> found;
  for (const pid_t pid : pids_.empty() ? all_processes() : pids_) {
    if (found.contains(pid) || !may_have_sources(pid)) continue;
    Process& process = found[pid] = std::move(processes_[pid]);
    if (process.endpoints.empty() || io::now() >= process.next_search_at) search(pid, process);
  }
  processes_ = std::move(found);
}

void Watcher::search(pid_t pid, Process& process) {
  process.next_search_at = io::now() + kSearchIntervalNs;
  const std::optional<std::vector<Source>> sources = find_sources(pid);
  process.hidden = !sources;
  for (const Source& source : sources.value_or(std::vector<Source>())) {
    if (std::ranges::any_of(process.endpoints,
                            [&](const Endpoint& known) { return known.source.link == source.link; }))
      continue;
    process.endpoints.push_back(
        {source,
         {.pid = pid, .descriptor = source.descriptor, .command = command_of(pid), .rank = rank_of(pid)}});
  }
}

void Watcher::ask(Endpoint& endpoint) {
  endpoint.reading.answered = false;
  endpoint.reading.rates.reset();
  endpoint.stale_answer = endpoint.source.last_answer().value_or("");
  endpoint.closed = !endpoint.source.ask();
}

// No two answers are equal, since each has the endpoint's age.
bool Watcher::is_settled(Endpoint& endpoint) {
  const std::optional<std::string> answer = endpoint.source.last_answer();
  endpoint.closed = endpoint.closed || !answer;
  if (endpoint.closed) return true;
  std::optional<Snapshot> snapshot =
      *answer == endpoint.stale_answer ? std::nullopt : parse_snapshot(*answer);
  if (!snapshot) return false;
  Reading& reading = endpoint.reading;
  reading.rates = rates_between(reading.snapshot, *snapshot);
  reading.snapshot = std::move(*snapshot);
  return reading.answered = true;
}

}  // namespace spindrift::cli::top
