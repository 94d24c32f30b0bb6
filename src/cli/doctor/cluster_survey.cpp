#include "cli/doctor/cluster_survey.h"

#include <fmt/format.h>

#include <algorithm>

#include "cli/report/progress_bar.h"
#include "io/clock.h"

namespace spindrift::cli::doctor {
namespace {

constexpr std::size_t kMostPartners = 15;
// Short, since an agent is known to listen before it is called.
constexpr Nanos kGreetingPatienceNs = 2 * kSecond;
constexpr Nanos kLongestRailProbeNs = 40 * kSecond;

using Round = std::vector<Pair>;

// The first rounds of a round-robin tournament, by the circle method. Any two in a row connect all hosts.
std::vector<Round> plan_rounds(const std::vector<std::size_t>& players, bool all_pairs) {
  if (players.size() < 2) return {};
  const std::size_t circle = (players.size() - 1) | 1;  // odd; a player beyond it stays in the middle
  std::vector<Round> rounds(all_pairs ? circle : std::min(circle, kMostPartners));
  for (std::size_t turn = 0; turn < rounds.size(); ++turn) {
    if (players.size() > circle) rounds[turn].push_back({players[turn], players[circle]});
    for (std::size_t step = 1; 2 * step < circle; ++step)
      rounds[turn].push_back({players[(turn + step) % circle], players[(turn + circle - step) % circle]});
  }
  return rounds;
}

ProbeResult failure_to_probe(const std::string& host, const Error& error) {
  Check check;
  check.fail("no-probe", fmt::format("the probe could not start on {}: {}", host, error.message),
             "correct that, and try again");
  return {.findings = check.findings};
}

// Nothing would be learnt from a call, which would not leave the host.
std::optional<ProbeResult> find_shared_address(const HostReport& one, const HostReport& other) {
  if (one.host_hash == other.host_hash || !contains(one.addresses, other.addresses.front()))
    return std::nullopt;
  Check check;
  check.fail("same-address", "both hosts would use the address " + other.addresses.front(),
             "set FI_SPINDRIFT_IFACE to the subnet that the hosts share");
  return ProbeResult{.findings = check.findings};
}

class Surveyor {
 public:
  Surveyor(const Words& hosts, const Options& options)
      : options_(options),
        agents_(hosts, options.cluster.ssh,
                doctor_agent_command({static_cast<unsigned>(hosts.size()), options.job.ranks_per_host})),
        patience_ns_(options.wait_seconds != 0 ? options.wait_seconds * kSecond : kGreetingPatienceNs) {}

  ClusterSurvey run() {
    const std::vector<Round> rounds = plan_rounds(meet_agents(), options_.all_pairs);
    ProgressBar progress;
    for (std::size_t turn = 0; turn < rounds.size(); ++turn) {
      progress.show(static_cast<double>(turn) / static_cast<double>(rounds.size()), "probing pairs");
      collect_results(start_probes(start_listeners(rounds[turn])));
    }
    std::ranges::sort(survey_.pairs, {}, [](const Pair& pair) {
      return std::pair(std::min(pair.caller, pair.listener), std::max(pair.caller, pair.listener));
    });
    return survey_;
  }

 private:
  Nanos answer_deadline() const { return io::now() + std::max(kAgentStartNs, patience_ns_); }

  // Yields those that can take part in a probe.
  std::vector<std::size_t> meet_agents() {
    const Nanos deadline = answer_deadline();
    std::vector<std::size_t> players;
    for (std::size_t index = 0; index < agents_.size(); ++index) {
      const Result<HostReport> report = agents_[index].receive<HostReport>(deadline);
      survey_.members.push_back(
          {agents_[index].host(), report ? "" : report.error().message, report.value_or(HostReport())});
      if (report && !report->addresses.empty()) players.push_back(index);
    }
    return players;
  }

  // Each of these steps yields the pairs that go on to the next.
  Round start_listeners(const Round& round) {
    Round started;
    for (const Pair& pair : round) {
      const Member& caller = survey_.members[pair.caller];
      const Member& listener = survey_.members[pair.listener];
      if (!caller.failure.empty() || !listener.failure.empty()) continue;
      if (const auto clash = find_shared_address(caller.report, listener.report)) {
        survey_.pairs.push_back({pair.caller, pair.listener, *clash});
        continue;
      }
      agents_[pair.listener].send({{"listen", options_.port}});
      started.push_back(pair);
    }
    return started;
  }

  Round start_probes(const Round& round) {
    const Nanos deadline = answer_deadline();
    Round started;
    for (const Pair& pair : round) {
      Remote& listener = agents_[pair.listener];
      if (const auto invitation = listener.receive<Invitation>(deadline)) {
        agents_[pair.caller].send(
            {{"probe", ProbeOrder{listener.host(), *invitation, patience_ns_, options_.probes}}});
        started.push_back(pair);
      } else {
        note_failure(pair, pair.listener, invitation.error());
      }
    }
    return started;
  }

  void collect_results(const Round& round) {
    const Nanos started_at = io::now();
    for (const Pair& pair : round) {
      const Nanos rails = std::ssize(survey_.members[pair.listener].report.addresses);
      const Nanos limit_ns = patience_ns_ + rails * (kLongestRailProbeNs + options_.probes * kSecond / 5);
      if (const auto result = agents_[pair.caller].receive<ProbeResult>(started_at + limit_ns)) {
        survey_.pairs.push_back({pair.caller, pair.listener, *result});
      } else {
        note_failure(pair, pair.caller, result.error());
      }
    }
  }

  void note_failure(const Pair& pair, std::size_t host, const Error& error) {
    Member& member = survey_.members[host];
    if (agents_[host].owes_answer()) {
      member.failure = "its agent was lost during the probes: " + error.message;
    } else {
      survey_.pairs.push_back({pair.caller, pair.listener, failure_to_probe(member.name, error)});
    }
  }

  const Options& options_;
  Remotes agents_;
  Nanos patience_ns_;
  ClusterSurvey survey_;
};

}  // namespace

ClusterSurvey survey_cluster(const Words& hosts, const Options& options) {
  return Surveyor(hosts, options).run();
}

}  // namespace spindrift::cli::doctor
