#include "cli/run/missing_provider.h"

#include <fmt/format.h>

#include <algorithm>

#include "cli/cluster/hosts.h"
#include "cli/cluster/remote.h"
#include "cli/system/process.h"
#include "io/clock.h"

namespace spindrift::cli {
namespace {

constexpr Nanos kPatienceNs = 5 * kSecond;
constexpr std::size_t kHostsAtOnce = 64;

struct Placement {
  Words hosts;
  std::string shell;
};

// The words from a program to the next ':' are that program's, and may name hosts that are not the job's.
Placement placement_of(const Job& job, const Launcher& launcher) {
  Placement placement{.shell = value_of(job.environment, "OMPI_MCA_plm_rsh_agent")};
  bool in_program = false;
  for (std::size_t at = launcher.word + 1; at < job.command.size(); ++at) {
    const std::size_t equals =
        job.command[at].starts_with("--") ? job.command[at].find('=') : std::string::npos;
    const std::string word = job.command[at].substr(equals + 1);
    const std::string before =
        equals == std::string::npos ? job.command[at - 1] : job.command[at].substr(0, equals);
    const std::string option = before.substr(std::min(before.find_first_not_of('-'), before.size()));
    Result<Words> named = Words();
    if (in_program || word == ":") {
      in_program = word != ":";
    } else if (contains({"plm_rsh_agent", "plm_ssh_agent", "launcher-exec", "bootstrap-exec"}, option)) {
      placement.shell = word;
    } else if (before.starts_with('-') && contains({"H", "host", "hosts"}, option)) {
      named = parse_hosts(word);
    } else if (before.starts_with('-') && contains({"hostfile", "machinefile", "f"}, option)) {
      named = read_hostfile(word);
    } else if (!contains({"map-by", "rank-by", "bind-to"}, option)) {  // "node" is a program too
      in_program = find_program(word, value_of(job.environment, "PATH")).has_value();
    }
    for (const std::string& host : named.value_or(Words())) {
      if (!contains(placement.hosts, host)) placement.hosts.push_back(host);
    }
  }
  return placement;
}

}  // namespace

Words hosts_without(const Path& provider, const Job& job, const Launcher& launcher) {
  const bool may_name_hosts =
      launcher.kind != LauncherKind::kSlurm && launcher.kind != LauncherKind::kUnknown;
  auto [hosts, shell] = may_name_hosts ? placement_of(job, launcher) : Placement();
  if (hosts.empty()) hosts = allocated_hosts(job.environment).value_or(Words());
  const Words question{"sh", "-c", fmt::format(R"(test -r "$0" || echo {}missing)", kAnswerMark), provider};
  const Nanos deadline = io::now() + kPatienceNs;
  Words lacking;
  while (!hosts.empty() && io::now() < deadline) {
    const auto end = hosts.begin() + static_cast<std::ptrdiff_t>(std::min(kHostsAtOnce, hosts.size()));
    Remotes remotes({hosts.begin(), end}, shell, question);
    hosts.erase(hosts.begin(), end);
    for (std::size_t index = 0; index < remotes.size(); ++index) {
      if (remotes[index].receive(deadline)) lacking.push_back(remotes[index].host());
    }
  }
  return lacking;
}

}  // namespace spindrift::cli
