#include "runtime/stats_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>

#include "base/crc32c.h"
#include "base/file_descriptor.h"
#include "base/signals_blocked.h"
#include "io/clock.h"
#include "io/udp/socket.h"
#include "runtime/live_counters.h"

namespace spindrift::runtime {
namespace {

std::string json_string(std::string_view value) {
  std::string text = "\"";
  for (const char letter : value) {
    const auto code = static_cast<unsigned char>(letter);
    const bool plain = code >= ' ' && code <= '~' && letter != '"' && letter != '\\';
    if (plain) {
      text += letter;
    } else {
      text += fmt::format("\\u{:04x}", code);
    }
  }
  return text + '"';
}

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

bool write_whole(const FileDescriptor& file, std::string_view text) {
  const FileSizeSignalDropped dropped;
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

namespace {

// However often it is asked, the job loses no more than one snapshot's time in this long.
constexpr Nanos kRestAfterSnapshotNs = 50 * kMillisecond;
constexpr Nanos kRestBetweenPiecesNs = kMillisecond;
constexpr int kDoorbellBytes = 4096;

std::string checksum_line(std::string_view json) {
  return fmt::format("{:08x}\n", crc32c(std::as_bytes(std::span(json))));
}

// Both ends in one descriptor, so that it never reads as hung up.
LiveCounters::Descriptor open_doorbell() {
  return LiveCounters::Descriptor([] {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) return -1;
    const FileDescriptor reading(ends[0]);
    const FileDescriptor writing(ends[1]);
    fcntl(reading.get(), F_SETPIPE_SZ, kDoorbellBytes);  // a user's pipes share a quota
    return open(fmt::format("/proc/self/fd/{}", reading.get()).c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC);
  });
}

}  // namespace

Result<std::unique_ptr<LiveCounters>> LiveCounters::open(Compose compose) {
  auto live = std::make_unique<LiveCounters>();
  live->compose_ = std::move(compose);
  live->doorbell_ = open_doorbell();
  struct stat status {};
  if (!live->doorbell_.valid() || fstat(live->doorbell_.get(), &status) != 0)
    return fail("cannot make a pipe: " + io::describe_errno(errno));
  const std::string name = fmt::format("{}{}-{}", kNamePrefix, live->doorbell_.get(), status.st_ino);
  live->snapshot_ = LiveCounters::Descriptor([&] { return memfd_create(name.c_str(), MFD_CLOEXEC); });
  if (!live->snapshot_.valid() || fchmod(live->snapshot_.get(), S_IRUSR) != 0)
    return fail("cannot make a memfd: " + io::describe_errno(errno));
  return live;
}

std::optional<std::string_view> LiveCounters::unwrap(std::string_view content) {
  content = content.substr(0, content.find('\0'));
  const std::string_view json = content.substr(content.find('\n') + 1);
  if (!content.starts_with(checksum_line(json))) return std::nullopt;
  return json;
}

Nanos LiveCounters::serve(std::vector<pollfd>& waits) {
  const Nanos now = io::now();
  if (now < rests_until_) return rests_until_;
  asked_ = asked_ || take_requests();
  if (!asked_) {
    waits.push_back({.fd = doorbell_.get(), .events = POLLIN});
    return kNever;
  }
  const std::optional<std::string> json = compose_(now);
  if (json) publish(*json);
  asked_ = !json;
  return rests_until_ = io::now() + (json ? kRestAfterSnapshotNs : kRestBetweenPiecesNs);
}

bool LiveCounters::take_requests() {
  std::array<char, kDoorbellBytes> requests;
  return read(doorbell_.get(), requests.data(), requests.size()) > 0;
}

// The final zero hides the end of a longer snapshot. After a failure the reader sees no answer, and says so.
void LiveCounters::publish(std::string_view json) {
  const std::string content = checksum_line(json).append(json);
  const FileSizeSignalDropped dropped;
  [[maybe_unused]] const ssize_t written = pwrite(snapshot_.get(), content.c_str(), content.size() + 1, 0);
}

}  // namespace spindrift::runtime
