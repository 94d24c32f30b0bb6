#include "cli/system/files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include "base/file_descriptor.h"

namespace spindrift::cli {

tl::unexpected<Error> fail_with_errno(std::string_view what) {
  return fail(fmt::format("{}: {}", what, std::strerror(errno)));
}

Result<std::string> read_file(const Path& path) {
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.valid()) return fail_with_errno("cannot read " + path.string());
  std::string text;
  std::array<char, 4096> block{};
  while (const ssize_t bytes = read(file.get(), block.data(), block.size())) {
    if (bytes < 0) return fail_with_errno("cannot read " + path.string());
    text.append(block.data(), bytes);
  }
  return text;
}

Result<> write_file(const Path& path, std::string_view text) {
  const FileDescriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644));
  if (!file.valid() || write(file.get(), text.data(), text.size()) != std::ssize(text)) {
    return fail_with_errno("cannot write " + path.string());
  }
  return {};
}

std::vector<Path> list_folder(const Path& folder) {
  std::vector<Path> paths;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    paths.push_back(entry->path());
  }
  std::sort(paths.begin(), paths.end());
  return paths;
}

}  // namespace spindrift::cli
