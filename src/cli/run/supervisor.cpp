#include "cli/run/supervisor.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <ctime>

#include "base/nanos.h"
#include "cli/system/process.h"

namespace spindrift::cli {
namespace {

// Looking for a rank reads /proc: often while the job starts, then seldom, and never once one is found.
constexpr Nanos kFirstLookNs = 10 * kMillisecond;
constexpr Nanos kLongestPauseNs = 5 * kSecond;

sigset_t supervised_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM}) {
    sigaddset(&signals, signal);
  }
  return signals;
}

// Reaps every child that has ended, adopted ones too.
std::optional<int> status_of(pid_t child) {
  int status = 0;
  for (pid_t ended = 0; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
    if (ended == child) return status;
  }
  return std::nullopt;
}

// The keyboard signals the whole process group, and a second interrupt makes mpirun give up on cleaning up.
bool came_from_keyboard(const siginfo_t& signal) {
  return signal.si_code == SI_KERNEL && (signal.si_signo == SIGINT || signal.si_signo == SIGQUIT);
}

}  // namespace

Result<Outcome> supervise(const Job& job, const Path& job_folder) {
  const sigset_t signals = supervised_signals();
  sigset_t inherited_mask;
  sigprocmask(SIG_BLOCK, &signals, &inherited_mask);
  // A launcher's daemons detach themselves; adopting them keeps their ranks in sight.
  prctl(PR_SET_CHILD_SUBREAPER, 1);

  const pid_t child = fork();
  if (child < 0) return fail_with_errno("cannot start the job");
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    sigprocmask(SIG_SETMASK, &inherited_mask, nullptr);
    replace_environment(job.environment);
    execute(job.command);
  }

  std::optional<LocalRank> rank;
  bool was_interrupted = false;
  for (Nanos pause_ns = kFirstLookNs;; pause_ns = std::min(pause_ns + pause_ns / 16, kLongestPauseNs)) {
    const timespec pause{pause_ns / kSecond, pause_ns % kSecond};
    siginfo_t signal{};
    if (sigtimedwait(&signals, &signal, rank ? nullptr : &pause) < 0) {
      if (!rank) rank = find_local_rank(job_folder);
    } else if (signal.si_signo == SIGCHLD) {
      if (const auto status = status_of(child)) return Outcome{*status, rank, was_interrupted};
    } else {
      was_interrupted = true;
      if (!came_from_keyboard(signal)) kill(child, signal.si_signo);
    }
  }
}

int end_like(int wait_status) {
  if (WIFEXITED(wait_status)) return WEXITSTATUS(wait_status);
  const int signal = WTERMSIG(wait_status);
  const rlimit no_core{};  // ours could overwrite the job's
  setrlimit(RLIMIT_CORE, &no_core);
  std::signal(signal, SIG_DFL);
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  sigprocmask(SIG_UNBLOCK, &only, nullptr);
  std::raise(signal);
  return 128 + signal;
}

}  // namespace spindrift::cli
