#include <fmt/format.h>

#include <algorithm>

#include "cli/cluster/hosts.h"
#include "cli/doctor/cluster_checks.h"
#include "cli/doctor/path_checks.h"

namespace spindrift::cli::doctor {
namespace {

using Pairs = std::vector<const Pair*>;

const Finding* finding_in(const Pair& pair, const std::string& id) {
  const auto found = std::ranges::find(pair.result.findings, id, &Finding::id);
  return found == pair.result.findings.end() ? nullptr : &*found;
}

std::vector<Nanos> sorted_round_trips(const ClusterSurvey& survey) {
  std::vector<Nanos> rtts;
  for (const Pair& pair : survey.pairs) {
    if (pair.result.connected) rtts.push_back(pair.result.rtt_ns);
  }
  std::ranges::sort(rtts);
  return rtts;
}

// Of the pairs that could have shown a fault, how many did.
struct Evidence {
  std::size_t witnesses = 0;
  std::size_t faulty = 0;
};

// Either all of its pairs have the fault and some other pair does not, or most of its pairs and few others.
bool points_to_host(Evidence own, Evidence all) {
  const Evidence others{all.witnesses - own.witnesses, all.faulty - own.faulty};
  if (own.faulty < 2 || others.faulty == others.witnesses) return false;
  return own.faulty == own.witnesses ||
         (4 * own.faulty >= 3 * own.witnesses && 4 * others.faulty < others.witnesses);
}

// One finding for several pairs, in the words of the one that tells most.
Finding summarise(const ClusterSurvey& survey, const Pairs& pairs, const std::string& id,
                  const std::string& where) {
  const Pair* example = std::ranges::max(pairs, {}, [&](const Pair* pair) {
    const Finding& finding = *finding_in(*pair, id);
    return std::pair(finding.severity, names_a_router(finding));
  });
  Finding finding = *finding_in(*example, id);
  finding.problem = fmt::format("{}. From {} to {}: {}", where, survey.members[example->caller].name,
                                survey.members[example->listener].name, finding.problem);
  return finding;
}

Finding blame_links(const ClusterSurvey& survey, const Pairs& pairs, const std::string& id, Evidence all) {
  Words links;
  Words hosts;
  for (const Pair* pair : pairs) {
    const std::string& one = survey.members[std::min(pair->caller, pair->listener)].name;
    const std::string& other = survey.members[std::max(pair->caller, pair->listener)].name;
    links.push_back(fmt::format("{} with {}", one, other));
    for (const std::string& host : {one, other}) {
      if (!contains(hosts, host)) hosts.push_back(host);
    }
  }
  const std::string where = pairs.size() == 1               ? links.front()
                            : pairs.size() == all.witnesses ? fmt::format("all {} pairs", pairs.size())
                                                            : fmt::format("{} of {} pairs ({})", pairs.size(),
                                                                          all.witnesses, list_some(links));
  Finding finding = summarise(survey, pairs, id, where);
  finding.hosts = hosts;
  return finding;
}

void locate_fault(const ClusterSurvey& survey, const std::string& id, Check& check) {
  Evidence all;
  std::vector<Evidence> by_host(survey.members.size());
  Pairs unexplained;
  for (const Pair& pair : survey.pairs) {
    const bool is_faulty = finding_in(pair, id) != nullptr;
    if (!is_faulty && !pair.result.connected) continue;  // another fault would hide this one
    if (is_faulty) unexplained.push_back(&pair);
    for (Evidence* evidence : {&all, &by_host[pair.caller], &by_host[pair.listener]}) {
      ++evidence->witnesses;
      if (is_faulty) ++evidence->faulty;
    }
  }
  for (std::size_t host = 0; host < by_host.size(); ++host) {
    if (!points_to_host(by_host[host], all)) continue;
    const auto others = std::ranges::stable_partition(
        unexplained, [&](const Pair* pair) { return pair->caller == host || pair->listener == host; });
    const Pairs own(unexplained.begin(), others.begin());
    unexplained.erase(unexplained.begin(), others.begin());
    if (own.empty()) continue;
    const std::string& name = survey.members[host].name;
    check.findings.push_back(summarise(survey, own, id,
                                       fmt::format("{} or its link, in {} of its {} pairs", name,
                                                   by_host[host].faulty, by_host[host].witnesses)));
    check.findings.back().hosts = {name};
  }
  if (!unexplained.empty()) check.findings.push_back(blame_links(survey, unexplained, id, all));
}

}  // namespace

void mark_slow_pairs(ClusterSurvey& survey) {
  const std::vector<Nanos> rtts = sorted_round_trips(survey);
  if (rtts.empty()) return;
  // Low enough to be a healthy pair's, even when one of three hosts is slow.
  const Nanos usual_ns = rtts[(rtts.size() - 1) / 3];
  for (Pair& pair : survey.pairs) {
    if (!pair.result.connected || !is_far_slower(pair.result.rtt_ns, usual_ns)) continue;
    Check check{.findings = pair.result.findings};
    check.warn("slow-pair",
               fmt::format("a round trip takes {} on the best path, against {} between other hosts",
                           format_delay(pair.result.rtt_ns), format_delay(usual_ns)),
               "look for a link that runs below its speed or that other traffic fills, or a host that is far "
               "from the rest");
    pair.result.findings = check.findings;
  }
}

Check check_pairs(const ClusterSurvey& survey) {
  const std::size_t hosts = survey.members.size();
  Check check{.name = "pairs",
              .summary = fmt::format("{} of {} probed", survey.pairs.size(), hosts * (hosts - 1) / 2)};
  if (const std::vector<Nanos> rtts = sorted_round_trips(survey); !rtts.empty())
    check.summary +=
        fmt::format(", round trip {} to {}", format_delay(rtts.front()), format_delay(rtts.back()));
  for (const std::string& id : fault_ids_of(survey)) locate_fault(survey, id, check);
  std::ranges::stable_sort(check.findings, std::greater(), &Finding::severity);
  return check;
}

Words fault_ids_of(const ClusterSurvey& survey) {
  Words ids;
  for (const Pair& pair : survey.pairs) {
    for (const Finding& finding : pair.result.findings) {
      if (!contains(ids, finding.id)) ids.push_back(finding.id);
    }
  }
  return ids;
}

}  // namespace spindrift::cli::doctor
