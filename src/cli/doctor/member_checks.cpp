#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <tuple>

#include "cli/cluster/hosts.h"
#include "cli/doctor/cluster_checks.h"

namespace spindrift::cli::doctor {
namespace {

// Merges those that differ only in their hosts, and puts the hosts before the problem.
std::vector<Finding> merged_by_host(const std::vector<Finding>& findings) {
  std::vector<Finding> merged;
  for (const Finding& finding : findings) {
    const auto same = std::ranges::find_if(merged, [&](const Finding& other) {
      return std::tie(other.id, other.problem, other.cure) ==
             std::tie(finding.id, finding.problem, finding.cure);
    });
    if (same == merged.end()) {
      merged.push_back(finding);
    } else {
      same->hosts.push_back(finding.hosts.front());
    }
  }
  for (Finding& finding : merged) finding.problem = list_some(finding.hosts) + ": " + finding.problem;
  return merged;
}

struct HostGroup {
  std::string value;
  Words hosts;
};

// The largest first.
std::vector<HostGroup> group_by_fact(const ClusterSurvey& survey, const std::string& fact) {
  std::vector<HostGroup> groups;
  for (const Member& member : survey.members) {
    const auto told = member.report.facts.find(fact);
    if (told == member.report.facts.end()) continue;
    auto group = std::ranges::find(groups, told->second, &HostGroup::value);
    if (group == groups.end()) group = groups.insert(group, {told->second});
    group->hosts.push_back(member.name);
  }
  std::ranges::stable_sort(groups, std::greater(), [](const HostGroup& group) { return group.hosts.size(); });
  return groups;
}

std::string describe_groups(const std::string& fact, const std::vector<HostGroup>& groups) {
  Words odd;
  for (const HostGroup& group : std::span(groups).subspan(1))
    odd.push_back(fmt::format("{} on {}", group.value, list_some(group.hosts)));
  const HostGroup& usual = groups.front();
  return fmt::format("the {} is {}, but {} on {}", fact, join(odd, "; "), usual.value,
                     usual.hosts.size() == 1 ? usual.hosts[0] : fmt::format("{} others", usual.hosts.size()));
}

void judge_difference(const std::string& fact, const std::string& problem, Check& check) {
  if (fact == kWireFormatFact) {
    check.fail("version-mismatch", problem, "install one release of Spindrift on all hosts");
  } else if (fact == kKeyFact) {
    check.fail("key-mismatch", problem, "copy one key to all hosts, at the path in FI_SPINDRIFT_KEY_FILE");
  } else if (fact == kFamilyFact) {
    check.fail("family-mismatch", problem, "set FI_SPINDRIFT_IFACE to the subnet that the hosts share");
  } else if (fact == kProviderFact) {
    check.warn("prefix-mismatch", problem, "install Spindrift at the same path on all hosts");
  } else if (fact == kMtuFact) {
    check.warn("mtu-mismatch", problem, "give the hosts one MTU: the largest that the switches pass");
  } else {
    check.warn("hosts-differ", problem,
               "make them alike, unless you mean it: a job waits for its slowest rank");
  }
}

}  // namespace

Check check_agents(const ClusterSurvey& survey) {
  Check check{.name = "agents"};
  for (const Member& member : survey.members) {
    if (member.failure.empty()) continue;
    check.fail("no-agent", member.failure, kStartAgentCure);
    check.findings.back().hosts = {member.name};
  }
  check.summary = fmt::format("{} of {} hosts answer", survey.members.size() - check.findings.size(),
                              survey.members.size());
  check.findings = merged_by_host(check.findings);
  return check;
}

Check check_members(const ClusterSurvey& survey) {
  std::vector<Finding> findings;
  std::size_t checked = 0;
  std::size_t healthy = 0;
  for (const Member& member : survey.members) {
    if (member.report.facts.empty()) continue;
    ++checked;
    if (member.report.findings.empty()) ++healthy;
    for (Finding finding : member.report.findings) {
      if (finding.id == "loopback-only" && survey.members.size() > 1) finding.severity = Severity::kError;
      finding.hosts = {member.name};
      findings.push_back(std::move(finding));
    }
  }
  std::ranges::stable_sort(findings, std::greater(), &Finding::severity);
  return {"hosts", fmt::format("{} of {} pass their own checks", healthy, checked), merged_by_host(findings)};
}

Check check_differences(const ClusterSurvey& survey) {
  std::set<std::string> facts;
  for (const Member& member : survey.members) {
    for (const auto& [fact, value] : member.report.facts) facts.insert(fact);
  }
  Check check{.name = "differences"};
  Words harmless;
  for (const std::string& fact : facts) {
    const std::vector<HostGroup> groups = group_by_fact(survey, fact);
    if (groups.size() < 2) continue;
    if (fact == kKernelFact || fact == kCpusFact) {
      harmless.push_back(describe_groups(fact, groups));
      continue;
    }
    judge_difference(fact, describe_groups(fact, groups), check);
    Words& odd_hosts = check.findings.back().hosts;
    for (const HostGroup& group : std::span(groups).subspan(1))
      odd_hosts.insert(odd_hosts.end(), group.hosts.begin(), group.hosts.end());
  }
  harmless.insert(harmless.begin(),
                  fmt::format("the hosts agree in {} of {} respects",
                              facts.size() - harmless.size() - check.findings.size(), facts.size()));
  check.summary = join(harmless, "; ");
  return check;
}

}  // namespace spindrift::cli::doctor
