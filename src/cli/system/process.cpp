#include "cli/system/process.h"

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "base/file_descriptor.h"

namespace spindrift::cli {
namespace {

constexpr unsigned kCaptureLimitSeconds = 60;

bool is_program(const Path& path) {
  std::error_code error;
  return std::filesystem::is_regular_file(path, error) && access(path.c_str(), X_OK) == 0;
}

}  // namespace

Path own_executable() { return std::filesystem::read_symlink("/proc/self/exe"); }

std::string own_host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::optional<Path> find_program(const std::string& name, std::string_view search_path) {
  if (mentions(name, "/")) return is_program(name) ? std::optional<Path>(name) : std::nullopt;
  for (const std::string& folder : split(search_path, ':')) {
    if (Path path = Path(folder) / name; is_program(path)) return path;
  }
  return std::nullopt;
}

void execute(const Words& command) {
  Words words = command;
  std::vector<char*> arguments(words.size() + 1);
  for (std::size_t i = 0; i < words.size(); ++i) arguments[i] = words[i].data();
  execvp(command.front().c_str(), arguments.data());
  const int cause = errno;
  tell(fmt::format("cannot run {}: {}", command.front(), std::strerror(cause)));
  _exit(cause == ENOENT ? 127 : 126);
}

Result<std::string> capture(const std::function<int()>& body, std::string_view input) {
  // Files in memory, unlike pipes, never make either side wait.
  const FileDescriptor source(memfd_create("input", MFD_CLOEXEC));
  const FileDescriptor sink(memfd_create("output", MFD_CLOEXEC));
  if (!source.valid() || !sink.valid() ||
      (!input.empty() && pwrite(source.get(), input.data(), input.size(), 0) != std::ssize(input))) {
    return fail_with_errno("cannot make a temporary file");
  }
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child < 0) return fail_with_errno("cannot start a process");
  if (child == 0) {
    dup2(source.get(), STDIN_FILENO);
    dup2(sink.get(), STDOUT_FILENO);
    dup2(sink.get(), STDERR_FILENO);
    alarm(kCaptureLimitSeconds);
    const int status = body();
    std::fflush(nullptr);
    _exit(status);
  }
  int status = 0;
  if (waitpid(child, &status, 0) < 0) return fail_with_errno("cannot wait for a process");
  auto output = read_file(fmt::format("/proc/self/fd/{}", sink.get()));
  if (!output || status == 0) return output;
  Words lines = split(*output, '\n');
  if (WIFSIGNALED(status)) lines.emplace_back(strsignal(WTERMSIG(status)));
  return fail(join(lines, "; "));
}

Result<std::string> capture_command(const Words& command, std::string_view input) {
  return capture([&]() -> int { execute(command); }, input);
}

std::vector<pid_t> all_processes() {
  std::vector<pid_t> pids;
  for (const Path& path : list_folder("/proc")) {
    if (const pid_t pid = std::atoi(path.filename().c_str()); pid > 0) pids.push_back(pid);
  }
  return pids;
}

Path process_folder(pid_t pid) { return fmt::format("/proc/{}", pid); }

}  // namespace spindrift::cli
