#include "cli/top/sources.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdio>

#include "base/bytes.h"
#include "base/file_descriptor.h"
#include "cli/system/process.h"
#include "runtime/live_counters.h"

namespace spindrift::cli::top {
namespace {

constexpr std::size_t kMostAnswerBytes = 64 * kKiB;

const std::string& link_prefix() {
  static const std::string kPrefix = fmt::format("/memfd:{}", runtime::LiveCounters::kNamePrefix);
  return kPrefix;
}

std::string link_of(const Path& path) {
  std::error_code ignored;
  return std::filesystem::read_symlink(path, ignored);
}

// Pins the file without opening it, and looks before it does: by now it may be a pipe of the application's.
FileDescriptor open_if_still(pid_t pid, int descriptor, const std::string& link, int flags) {
  const FileDescriptor pinned(
      open(fmt::format("/proc/{}/fd/{}", pid, descriptor).c_str(), O_PATH | O_CLOEXEC));
  const std::string path = fmt::format("/proc/self/fd/{}", pinned.get());
  struct stat status {};
  if (!pinned.valid() || fstat(pinned.get(), &status) != 0 || status.st_uid != geteuid() ||
      link_of(path) != link)
    return {};
  return FileDescriptor(open(path.c_str(), flags | O_NONBLOCK | O_CLOEXEC));
}

}  // namespace

bool Source::ask() const {
  int doorbell = 0;
  unsigned long inode = 0;
  if (std::sscanf(link.c_str() + link_prefix().size(), "%9d-%19lu", &doorbell, &inode) != 2) return false;
  // As a reader too, so that no SIGPIPE can come. A full pipe asks as well as another byte would.
  const FileDescriptor pipe = open_if_still(pid, doorbell, fmt::format("pipe:[{}]", inode), O_RDWR);
  return pipe.valid() && (write(pipe.get(), "?", 1) == 1 || errno == EAGAIN);
}

std::optional<std::string> Source::last_answer() const {
  const FileDescriptor file = open_if_still(pid, descriptor, link, O_RDONLY);
  if (!file.valid()) return std::nullopt;
  std::string content(kMostAnswerBytes, '\0');
  content.resize(std::max<ssize_t>(read(file.get(), content.data(), content.size()), 0));
  return std::string(runtime::LiveCounters::unwrap(content).value_or(""));
}

bool may_have_sources(pid_t pid) {
  struct stat status {};
  if (stat(process_folder(pid).c_str(), &status) != 0 || status.st_uid != geteuid()) return false;
  return std::ranges::any_of(list_folder(process_folder(pid) / "task"), [&](const Path& task) {
    return task.filename() != std::to_string(pid) && read_file(task / "comm") == "spindrift\n";
  });
}

std::optional<std::vector<Source>> find_sources(pid_t pid) {
  std::vector<Source> sources;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(process_folder(pid) / "fd", error), end;
       !error && entry != end; entry.increment(error)) {
    std::string link = std::filesystem::read_symlink(entry->path(), error);
    if (error == std::errc::permission_denied) break;
    if (link.starts_with(link_prefix()))
      sources.push_back({pid, std::atoi(entry->path().filename().c_str()), std::move(link)});
  }
  if (error == std::errc::permission_denied) return std::nullopt;
  return sources;
}

}  // namespace spindrift::cli::top
