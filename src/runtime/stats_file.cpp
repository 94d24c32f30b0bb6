#include "runtime/stats_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>

#include "base/file_descriptor.h"
#include "io/udp/socket.h"

namespace spindrift::runtime {
namespace {

std::string json_string(std::string_view value) {
  std::string text = "\"";
  for (const char letter : value) {
    const auto code = static_cast<unsigned char>(letter);
    const bool plain = code >= ' ' && code <= '~' && letter != '"' && letter != '\\';
    text += plain ? std::string(1, letter) : fmt::format("\\u{:04x}", code);
  }
  return text + '"';
}

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

bool write_whole(const FileDescriptor& file, std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = write(file.get(), text.data(), text.size());
    if (written < 0 && errno != EINTR) return false;
    text.remove_prefix(std::max<ssize_t>(written, 0));
  }
  return true;
}

}  // namespace

StatsFile::StatsFile() : host_(host_name()) {
  add_field("format", "1");
  text("host", host_);
  add_field("pid", std::to_string(getpid()));
}

void StatsFile::text(std::string_view name, std::string_view value) { add_field(name, json_string(value)); }

void StatsFile::count(std::string_view name, std::uint64_t value) { add_field(name, std::to_string(value)); }

void StatsFile::measure(std::string_view name, double value) {
  add_field(name, fmt::format("{:.3f}", value));
}

void StatsFile::series(std::string_view name, std::span<const std::uint64_t> values) {
  add_field(name, fmt::format("[{}]", fmt::join(values, ", ")));
}

void StatsFile::begin_section(std::string_view name) {
  if (std::exchange(in_section_, false)) body_ += "\n  }";
  first_field_ = false;
  add_field(name, "{");
  in_section_ = first_field_ = true;
}

void StatsFile::add_field(std::string_view name, std::string_view value) {
  body_ += fmt::format("{}\n{}{}: {}", std::exchange(first_field_, false) ? "" : ",",
                       in_section_ ? "    " : "  ", json_string(name), value);
}

std::string StatsFile::json() const { return "{" + body_ + (in_section_ ? "\n  }\n}\n" : "\n}\n"); }

Result<> StatsFile::write_to(const std::string& folder) const {
  static std::atomic<unsigned> next_number = 0;
  std::string host = host_;
  std::ranges::replace(host, '/', '_');
  for (;;) {
    const std::string path = fmt::format("{}/spindrift-{}-{}-{}.json", folder, host, getpid(), next_number++);
    const std::string draft = path + ".part";
    const FileDescriptor file(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    // An earlier job, or one in another container, may have had the same process id.
    if (!file.valid() && errno == EEXIST) continue;
    if (file.valid() && access(path.c_str(), F_OK) == 0) {
      unlink(draft.c_str());
      continue;
    }
    if (file.valid() && write_whole(file, json()) && std::rename(draft.c_str(), path.c_str()) == 0) return {};
    const std::string cause = io::describe_errno(errno);
    unlink(draft.c_str());
    return fail(fmt::format("cannot write the counters to {}: {}", path, cause));
  }
}

}  // namespace spindrift::runtime
