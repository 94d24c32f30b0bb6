#include "transport/path_selector.h"

#include <algorithm>
#include <utility>

#include "base/bytes.h"
#include "base/serial.h"

namespace spindrift::transport {
namespace {

constexpr int kNoPath = -1;
constexpr std::size_t kBytesPerNewPath = 32 * kKiB;
constexpr std::size_t kLeastBytesPerSend = 2 * kKiB;
// Exploring in spite of a token finds paths that have become better. Small messages are timed by their
// slowest, so they explore least: one send in 256, against one in 8 for full bursts.
constexpr std::uint32_t kBytesPerExploration = 512 * kKiB;
constexpr std::uint32_t kAcksPerExploration = 8;
constexpr std::size_t kRememberedPaths = 64;
constexpr int kDraws = 16;
constexpr int kWaryDraws = 64;  // come first, and take only a proven path
constexpr Nanos kShortestRestNs = kMillisecond;
constexpr Nanos kLongestRestNs = kSecond;
constexpr Nanos kRecalledRestNs = 100 * kMillisecond;

}  // namespace

PathSelector::PathSelector(const Config& config, Random& random)
    : max_paths_(config.paths), random_(random), paths_(std::min(config.paths, config.first_paths)) {
  ack_path_ = last_ack_path_ = surest_ = explore(0, kNoPath);
}

PathSelector::Memory PathSelector::memory() const {
  Memory memory{.open = static_cast<std::uint16_t>(paths_.size())};
  for (std::size_t path = 0; path < std::min(paths_.size(), kRememberedPaths); ++path)
    memory.failed |= std::uint64_t{paths_[path].strikes > 0} << path;
  return memory;
}

// What follows a pause is often one message, whose time is that of its worst path. So it starts on those that
// did well.
void PathSelector::recall(Memory memory, Nanos now) {
  if (memory.failed == 0) return;
  paths_.resize(std::max<std::size_t>(paths_.size(), memory.open));
  for (std::size_t path = 0; path < std::min(paths_.size(), kRememberedPaths); ++path) {
    if ((memory.failed >> path & 1) != 0) paths_[path] = {.rests_until = now + kRecalledRestNs, .strikes = 1};
  }
  ack_path_ = last_ack_path_ = surest_ = explore(now, kNoPath);
}

void PathSelector::note_lifeline(Path path) {
  if (!open_up_to(path)) return;
  paths_[path].rests_until = 0;
  surest_ = path;
  has_lifeline_ = true;
}

void PathSelector::note_burst(std::size_t bytes) {
  last_burst_bytes_ = std::max(bytes, kLeastBytesPerSend);
  note_traffic(last_burst_bytes_);
}

Path PathSelector::for_data(Nanos now) {
  Path path = 0;
  const bool has_token = take_token(now, kNoPath, path);
  return has_token && random_.below(kBytesPerExploration) >= last_burst_bytes_ ? path : explore(now, kNoPath);
}

Path PathSelector::for_repair(Nanos now, Path failed) {
  Path path = 0;
  return take_token(now, failed, path) ? path : explore(now, failed);
}

Path PathSelector::for_probe(Nanos now, Path failed) {
  tokens_taken_ = tokens_given_;
  if (std::exchange(has_lifeline_, false)) return surest_;
  if (paths_[failed].proven) wary_until_ = 0;  // and so may all that were proven
  open_path();  // the few that a quiet peer has may all cross the same dead link
  return explore(now, failed);
}

Path PathSelector::for_ack(Nanos now, bool more_follow) {
  note_traffic(kLeastBytesPerSend);
  if (resting(ack_path_, now)) ack_path_ = explore(now, ack_path_);
  const bool explores = more_follow && (!ack_path_echoed_ || random_.below(kAcksPerExploration) == 0);
  last_ack_path_ = explores ? explore(now, ack_path_) : ack_path_;
  return last_ack_path_;
}

void PathSelector::reward(Path path) {
  paths_[path] = {.proven = true};
  surest_ = path;
  if (tokens_given_ - tokens_taken_ == kMaxTokens) ++tokens_taken_;
  tokens_[tokens_given_++ % kMaxTokens] = path;
}

bool PathSelector::blame(Path path, Nanos now, Nanos rtt_ns) {
  if (resting(path, now)) return false;
  State& state = paths_[path];
  const Nanos first_rest_ns = std::max(kShortestRestNs, 4 * rtt_ns);
  state.rests_until = now + std::min(kLongestRestNs, first_rest_ns << (3 * state.strikes));
  if (state.strikes > 0) state.proven = false;
  // Others like it may cross the same dead link, and we need not find each of them now.
  if (!state.proven) wary_until_ = now + first_rest_ns;
  state.strikes = std::min<std::uint8_t>(state.strikes + 1, 5);
  return true;
}

void PathSelector::prefer_for_acks(Path path, Nanos now) {
  if (!open_up_to(path) || resting(path, now)) return;
  ack_path_ = path;
  ack_path_echoed_ = true;
}

void PathSelector::doubt_ack_path(Nanos now) {
  open_path();
  doubted_path_ = std::exchange(ack_path_, explore(now, ack_path_));
}

bool PathSelector::open_up_to(Path path) {
  if (path >= paths_.size() && path < max_paths_) paths_.resize(path + 1);
  return path < paths_.size();
}

bool PathSelector::take_token(Nanos now, int unwanted, Path& path) {
  while (tokens_taken_ != tokens_given_) {
    path = tokens_[tokens_taken_++ % kMaxTokens];
    if (path != unwanted && !resting(path, now)) return true;
  }
  return false;
}

Path PathSelector::explore(Nanos now, int unwanted) {
  const auto count = static_cast<std::uint32_t>(paths_.size());
  Path fallback = 0;  // when nearly all rest, one of them has to do
  for (int draw = now < wary_until_ ? -kWaryDraws : 0; draw < kDraws; ++draw) {
    const auto path = static_cast<Path>(random_.below(count));
    if (path == unwanted || (draw < 0 && !paths_[path].proven)) continue;
    if (!resting(path, now)) return path;
    fallback = path;
  }
  return fallback;
}

void PathSelector::note_traffic(std::size_t bytes) {
  if (paths_.size() == max_paths_) return;
  for (bytes_towards_next_path_ += bytes; bytes_towards_next_path_ >= kBytesPerNewPath;
       bytes_towards_next_path_ -= kBytesPerNewPath) {
    open_path();
  }
}

void PathSelector::open_path() {
  if (paths_.size() < max_paths_) paths_.emplace_back();
}

void ReturnPathMonitor::add(Path path, std::uint32_t transit_ns, Nanos margin_ns) {
  const bool faster = serial_distance(transit_ns, best_transit_ns_) > margin_ns;
  if (has_best_ && path != best_ && !faster && ++acks_elsewhere_ < kAcksToGiveUp) return;
  has_best_ = true;
  best_ = path;
  best_transit_ns_ = transit_ns;
  acks_elsewhere_ = 0;
}

}  // namespace spindrift::transport
