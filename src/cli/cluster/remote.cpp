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
#include "cli/system/environment.h"
#include "cli/system/process.h"
#include "cli/system/terminal.h"
#include "io/clock.h"

namespace spindrift::cli {
namespace {

constexpr Nanos kEndingNs = 2 * kSecond;
constexpr std::size_t kLongestAnswerBytes = 64 << 20;
constexpr int kNotFoundStatus = 127;

std::string line_of(const AgentMessage& message) {
  return message.dump(-1, ' ', true, AgentMessage::error_handler_t::replace) + "\n";
}

// In our folder where that host has it, as a rank would be.
Words with_our_environment(const Words& command) {
  Words words{"env"};
  for (const auto& [name, value] : current_environment()) {
    if (name.starts_with("FI_") || name == "PATH" || name == "LD_LIBRARY_PATH")
      words.push_back(fmt::format("{}={}", name, value));
  }
  std::error_code ignored;
  words.insert(words.end(), {"/bin/sh", "-c", R"(cd "$1" 2>/dev/null; shift; exec "$@")", "sh",
                             std::filesystem::current_path(ignored)});
  words.insert(words.end(), command.begin(), command.end());
  return words;
}

Words starting_command(const std::string& host, const std::string& ssh, Words command) {
  Words words = split(ssh, ' ');
  if (words.empty()) {
    static const Words kAllocated = allocated_hosts(current_environment()).value_or(Words());
    if (contains(kAllocated, host)) {
      command.insert(command.begin(),
                     {"srun", "--nodelist=" + host, "--nodes=1", "--ntasks=1", "--ntasks-per-node=1",
                      "--overlap", "--mpi=none", "--export=ALL", "--quiet"});
      return command;
    }
    if (host == "localhost" || host == own_host_name()) return command;
    words = {"ssh", "-x", "-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=10"};
  }
  words.insert(words.end(), {host, quoted_for_shell(with_our_environment(command))});
  return words;
}

// Each host takes two descriptors. Yields the limit as it was, which an agent on this host must judge.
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

[[noreturn]] void become_starter(const Words& command, int channel, int complaints) {
  setsid();  // it must neither ask for a password nor take the terminal's keys
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  dup2(channel, STDIN_FILENO);
  dup2(channel, STDOUT_FILENO);
  dup2(complaints, STDERR_FILENO);
  setrlimit(RLIMIT_NOFILE, &raise_file_limit());
  if (!find_program(command.front(), value_of(current_environment(), "PATH"))) {
    std::fputs("this host has no such program\n", stderr);
    _exit(1);  // the shell's status would be taken for the far end's
  }
  execute(command);
}

}  // namespace

Words agent_command(const Words& arguments) {
  Words command{own_executable()};
  command.insert(command.end(), arguments.begin(), arguments.end());
  command.emplace_back("--agent");
  return command;
}

Remote::Remote(std::string host, const std::string& ssh, const Words& command) : host_(std::move(host)) {
  const Words words = starting_command(host_, ssh, command);
  starter_ = Path(words.front()).filename();
  raise_file_limit();
  complaints_ = FileDescriptor(memfd_create("errors", MFD_CLOEXEC));
  std::array<int, 2> ends{-1, -1};
  std::fflush(nullptr);
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0) pid_ = fork();
  if (pid_ < 0) {
    starter_ = fmt::format("{}, which could not be started ({}),", starter_, std::strerror(errno));
    status_ = W_EXITCODE(1, 0);
  }
  channel_ = FileDescriptor(ends[0]);
  const FileDescriptor its_end(ends[1]);
  if (pid_ == 0) become_starter(words, its_end.get(), complaints_.get());
}

Remote::~Remote() {
  dismiss();
  reap(*dismissed_at_ + kEndingNs);
}

void Remote::dismiss() {
  if (dismissed_at_) return;
  dismissed_at_ = io::now();
  shutdown(channel_.get(), SHUT_WR);
  if (owes_answer_ && !status_) kill(pid_, SIGTERM);  // it is not reading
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

// An order is short and waits for the last one's answer, so there is room. A failure shows as no answer.
void Remote::send(const AgentMessage& order) {
  const std::string line = line_of(order);
  ::send(channel_.get(), line.data(), line.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
  owes_answer_ = true;
}

std::optional<std::string> Remote::receive(Nanos deadline) {
  while (const std::optional<std::string> line = receive_line(deadline)) {
    const std::size_t mark = line->find(kAnswerMark);
    if (mark == std::string::npos) continue;
    owes_answer_ = false;
    return line->substr(mark + kAnswerMark.size());
  }
  return std::nullopt;
}

Result<AgentMessage> Remote::receive_message(Nanos deadline) {
  const std::optional<std::string> text = receive(deadline);
  if (!text) return fail(explain_silence());
  AgentMessage answer = AgentMessage::parse(*text);
  if (answer.contains("error")) return fail(printable(answer["error"].get<std::string>()));
  return answer;
}

std::optional<std::string> Remote::receive_line(Nanos deadline) {
  while (!mentions(received_, "\n")) {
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
  std::string line = received_.substr(0, received_.find('\n'));
  received_.erase(0, line.size() + 1);
  return line;
}

std::string Remote::explain_silence() const {
  std::string said = read_file(fmt::format("/proc/self/fd/{}", complaints_.get())).value_or("");
  std::erase(said, '\r');
  Words lines = split(said, '\n');
  // The cause is often the last line but one, as with srun.
  if (lines.size() > 2) lines.erase(lines.begin(), lines.end() - 2);
  const std::string outcome = status_ == W_EXITCODE(kNotFoundStatus, 0)
                                  ? own_executable().string() + " is missing there, or does not load"
                                  : starter_ + (status_ ? " ended" : " gave no answer in time");
  return printable(fmt::format("{}{}{:.400}", outcome, lines.empty() ? "" : ": ", join(lines, "; ")));
}

Remotes::Remotes(const Words& hosts, const std::string& ssh, const Words& command) {
  for (const std::string& host : hosts) remotes_.push_back(std::make_unique<Remote>(host, ssh, command));
}

Remotes::~Remotes() {
  for (const auto& remote : remotes_) remote->dismiss();
}

// Unbuffered, so that poll() tells whether another order waits.
std::optional<AgentMessage> next_order() {
  std::string line;
  for (char letter = 0; read(STDIN_FILENO, &letter, 1) == 1; line += letter) {
    if (letter == '\n') return AgentMessage::parse(line);
  }
  return std::nullopt;
}

void answer_starter(const AgentMessage& answer) {
  fmt::print("{}{}", kAnswerMark, line_of(answer));
  std::fflush(stdout);
}

void answer_starter_with(const Error& error) { answer_starter({{"error", error.message}}); }

}  // namespace spindrift::cli
