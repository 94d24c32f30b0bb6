#include "cli/cluster/remote.h"

#include <fmt/format.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstring>
#include <thread>

#include "cli/cluster/hosts.h"
#include "cli/system/process.h"
#include "cli/system/terminal.h"
#include "io/clock.h"

namespace spindrift::cli {
namespace {

constexpr Nanos kEndingNs = 2 * kSecond;
constexpr std::size_t kLongestAnswerBytes = 64 << 20;

Words starting_command(const std::string& host, const std::string& shell, const Words& command) {
  const Environment environment = current_environment();
  Words there{"env"};
  for (const auto& [name, value] : environment) {
    if (name.starts_with("FI_") || name == "PATH" || name == "LD_LIBRARY_PATH")
      there.push_back(fmt::format("{}={}", name, value));
  }
  there.insert(there.end(), command.begin(), command.end());

  Words words = split(shell, ' ');
  if (words.empty()) {
    if (host == "localhost" || host == own_host_name()) return command;
    if (contains(allocated_hosts(environment).value_or(Words()), host)) {
      there.insert(there.begin(), {"srun", "--nodes=1", "--ntasks=1", "--nodelist=" + host, "--overlap",
                                   "--unbuffered", "--quiet"});
      return there;
    }
    words = {"ssh", "-x", "-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=10"};
  }
  words.insert(words.end(), {host, quoted_for_shell(there)});
  return words;
}

// Each host takes two descriptors. Yields the limit as it was, which is what an agent on this host must
// judge.
const rlimit& raise_file_limit() {
  static const rlimit kInherited = [] {
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    const rlimit raised{limit.rlim_max, limit.rlim_max};
    setrlimit(RLIMIT_NOFILE, &raised);
    return limit;
  }();
  return kInherited;
}

}  // namespace

Remote::Remote(std::string host, const std::string& shell, const Words& command) : host_(std::move(host)) {
  const Words words = starting_command(host_, shell, command);
  starter_ = Path(words.front()).filename();
  const rlimit& inherited = raise_file_limit();
  complaints_ = FileDescriptor(memfd_create("errors", MFD_CLOEXEC));
  std::array<int, 2> ends{-1, -1};
  std::fflush(nullptr);
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0) pid_ = fork();
  if (pid_ < 0) {
    starter_ = fmt::format("a process ({})", std::strerror(errno));
    status_ = W_EXITCODE(1, 0);
  }
  channel_ = FileDescriptor(ends[0]);
  const FileDescriptor its_end(ends[1]);
  if (pid_ != 0) return;
  setsid();  // it must neither ask for a password nor take the terminal's keys
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  dup2(its_end.get(), STDIN_FILENO);
  dup2(its_end.get(), STDOUT_FILENO);
  dup2(complaints_.get(), STDERR_FILENO);
  setrlimit(RLIMIT_NOFILE, &inherited);
  if (!find_program(words.front(), value_of(current_environment(), "PATH"))) {
    tell(fmt::format("there is no {} here", words.front()));
    _exit(1);  // 127 would be taken for the far end's
  }
  execute(words);
}

Remote::~Remote() {
  dismiss();
  reap(*dismissed_at_ + kEndingNs);
}

void Remote::dismiss() {
  if (dismissed_at_) return;
  dismissed_at_ = io::now();
  shutdown(channel_.get(), SHUT_WR);
}

void Remote::reap(Nanos deadline) {
  for (int status = 0; !status_;) {
    const bool is_late = io::now() >= deadline;
    if (is_late) kill(pid_, SIGKILL);
    if (waitpid(pid_, &status, is_late ? 0 : WNOHANG) != 0) {
      status_ = status;
    } else {
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
  }
}

void Remote::send(const std::string& order) {
  const std::string line = order + "\n";
  ::send(channel_.get(), line.data(), line.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
}

std::optional<std::string> Remote::receive(Nanos deadline) {
  for (;;) {
    for (std::size_t end = 0; (end = received_.find('\n')) != std::string::npos;) {
      const std::string line = received_.substr(0, end);
      received_.erase(0, end + 1);
      if (const std::size_t mark = line.find(kAnswerMark); mark != std::string::npos)
        return line.substr(mark + kAnswerMark.size());
    }
    pollfd wait{channel_.get(), POLLIN};
    const timespec patience = io::to_timespec(std::max<Nanos>(deadline - io::now(), 0));
    if (status_ || ppoll(&wait, 1, &patience, nullptr) == 0) return std::nullopt;
    std::array<char, 65536> block;
    const ssize_t bytes = recv(channel_.get(), block.data(), block.size(), MSG_DONTWAIT);
    if (bytes > 0 && received_.size() < kLongestAnswerBytes) {
      received_.append(block.data(), bytes);
    } else if (bytes >= 0 || errno != EAGAIN) {
      reap(io::now() + kEndingNs);
    }
  }
}

bool Remote::lacks_the_command() const { return status_ == W_EXITCODE(127, 0); }

std::string Remote::explain_silence() const {
  if (lacks_the_command()) return fmt::format("{} is missing", own_executable().string());
  const Words lines = split(read_file(fmt::format("/proc/self/fd/{}", complaints_.get())).value_or(""), '\n');
  std::string last = lines.empty() ? "" : ": " + lines.back();
  std::erase(last, '\r');
  return printable(
      fmt::format("{} {}{:.300}", starter_, has_ended() ? "ended" : "gave no answer in time", last));
}

Remotes::Remotes(const Words& hosts, const std::string& shell, const Words& command) {
  for (const std::string& host : hosts) remotes_.push_back(std::make_unique<Remote>(host, shell, command));
}

Remotes::~Remotes() {
  for (const auto& remote : remotes_) remote->dismiss();
}

Words agent_command(const std::string& name, const Words& options) {
  Words command{own_executable(), name, "--agent"};
  command.insert(command.end(), options.begin(), options.end());
  return command;
}

// Unbuffered, so that poll() tells whether another order waits.
std::optional<std::string> next_order() {
  std::string line;
  for (char letter = 0; read(STDIN_FILENO, &letter, 1) == 1; line += letter) {
    if (letter == '\n') return line;
  }
  return std::nullopt;
}

void answer_starter(const std::string& answer) {
  fmt::print("{}{}\n", kAnswerMark, answer);
  std::fflush(stdout);
}

}  // namespace spindrift::cli
