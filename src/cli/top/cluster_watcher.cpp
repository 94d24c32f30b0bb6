#include "cli/top/cluster_watcher.h"

#include <algorithm>

#include "cli/system/process.h"
#include "cli/top/watcher.h"
#include "io/clock.h"

namespace spindrift::cli::top {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(AgentLocation, host_name, process_space)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Snapshot, numbers, series, texts)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Rates, sent_bits, received_bits, shm_sent_bits, packets_sent, operations,
                                   repairs, socket_drops)

void to_json(AgentMessage& message, const Reading& reading) {
  message = {{"pid", reading.pid},
             {"descriptor", reading.descriptor},
             {"command", reading.command},
             {"answered", reading.answered},
             {"snapshot", reading.snapshot}};
  if (reading.rank) message["rank"] = *reading.rank;
  if (reading.rates) message["rates"] = *reading.rates;
}

void from_json(const AgentMessage& message, Reading& reading) {
  message.at("pid").get_to(reading.pid);
  message.at("descriptor").get_to(reading.descriptor);
  message.at("command").get_to(reading.command);
  message.at("answered").get_to(reading.answered);
  message.at("snapshot").get_to(reading.snapshot);
  if (message.contains("rank")) reading.rank = message["rank"].get<std::uint32_t>();
  if (message.contains("rates")) reading.rates = message["rates"].get<Rates>();
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Readings, endpoints, hidden_pids)

namespace {

constexpr Nanos kAgentAnswerNs = 3 * kSecond;

std::string own_process_space() {
  std::error_code ignored;
  return read_file("/proc/sys/kernel/random/boot_id").value_or(own_host_name()) +
         std::filesystem::read_symlink("/proc/self/ns/pid", ignored).string();
}

}  // namespace

ClusterWatcher::ClusterWatcher(const Words& hosts, const std::string& ssh)
    : agents_(hosts, ssh, agent_command({"top"})) {
  const Nanos deadline = io::now() + kAgentStartNs;
  for (std::size_t host = 0; host < agents_.size(); ++host)
    locations_.push_back(agents_[host].receive<AgentLocation>(deadline));
}

std::vector<Readings> ClusterWatcher::read() {
  // A host that is still late for an earlier reading does not hold this one up.
  std::vector<Nanos> deadlines(agents_.size());
  for (std::size_t host = 0; host < agents_.size(); ++host) {
    if (!locations_[host] && agents_[host].owes_answer())
      locations_[host] = agents_[host].receive<AgentLocation>(0);
    if (!locations_[host] || agents_[host].owes_answer()) continue;
    agents_[host].send("read");
    deadlines[host] = io::now() + kAgentAnswerNs;
  }
  std::vector<Readings> hosts;
  for (std::size_t host = 0; host < agents_.size(); ++host) {
    const Result<Readings> answer = locations_[host].and_then(
        [&](const AgentLocation&) { return agents_[host].receive<Readings>(deadlines[host]); });
    hosts.push_back(answer ? *answer : Readings{.error = answer.error().message});
    hosts.back().host = agents_[host].host();
  }
  drop_repeated_endpoints(hosts);
  return hosts;
}

// Each stays with the host that it names as its own, or else with the first that saw it.
void ClusterWatcher::drop_repeated_endpoints(std::vector<Readings>& hosts) const {
  const auto identity = [&](std::size_t host, const Reading& reading) {
    return std::tuple(locations_[host]->process_space, reading.pid, reading.descriptor);
  };
  std::map<std::tuple<std::string, pid_t, int>, std::size_t> owners;
  for (std::size_t host = 0; host < hosts.size(); ++host) {
    for (const Reading& reading : hosts[host].endpoints) {
      std::size_t& owner = owners.try_emplace(identity(host, reading), host).first->second;
      if (reading.snapshot.text("host") == locations_[host]->host_name) owner = host;
    }
  }
  for (std::size_t host = 0; host < hosts.size(); ++host) {
    std::erase_if(hosts[host].endpoints,
                  [&](const Reading& reading) { return owners[identity(host, reading)] != host; });
  }
}

void serve_as_agent() {
  Watcher watcher({});
  answer_starter(AgentLocation{own_host_name(), own_process_space()});
  while (next_order()) answer_starter(watcher.read());
}

}  // namespace spindrift::cli::top
