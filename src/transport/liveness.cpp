#include "transport/liveness.h"

#include <algorithm>
#include <utility>

namespace spindrift::transport {
namespace {

constexpr Nanos kReviewsPerTimeout = 32;
// A killed peer shows at the first ping, so that comes soon, though at most so often for a whole endpoint.
constexpr Nanos kFirstPingNs = 500 * kMillisecond;
constexpr Nanos kPingSpacingNs = 2 * kMillisecond;
constexpr Nanos kSilencesPerTimeout = 8;
// Pings double until they sweep the paths, since few may be left that work.
constexpr std::size_t kMostPings = 64;
constexpr std::size_t kMostPingsOfEndpoint = 4096;
constexpr Nanos kNoticeNs = 5 * kSecond;
constexpr Nanos kLeastRebuttalNs = 20 * kMillisecond;

constexpr std::uint8_t kGoodbyes = 14;
constexpr Nanos kLeastGoodbyeIntervalNs = kMillisecond;
constexpr Nanos kMostGoodbyeIntervalNs = 100 * kMillisecond;
constexpr Nanos kGoodbyeSpacingNs = 10 * kMicrosecond;

}  // namespace

Nanos Liveness::review_interval_ns(const Config& config) {
  return std::max<Nanos>(std::min(config.peer_timeout_ns / kReviewsPerTimeout, config.idle_release_ns / 2),
                         1);
}

Liveness::Review Liveness::review(const Config& config, bool awaited, bool stalled,
                                  std::size_t active_peers) {
  const Nanos timeout_ns = config.peer_timeout_ns;
  const bool heard = std::exchange(heard_, false);
  // A doubt outlasts its wait, or short waits with pauses between them would never find a dead peer.
  doubted_ = awaited || (doubted_ && !heard && timeout_ns != kNever);
  const Nanos before_ns = silent_ns_;
  silent_ns_ = heard || !doubted_ ? 0 : silent_ns_ + review_interval_ns(config);
  const Nanos first_ping_ns =
      std::min(std::max(kFirstPingNs, kPingSpacingNs * static_cast<Nanos>(active_peers)),
               timeout_ns / kSilencesPerTimeout);
  const std::size_t most_pings = std::min(
      std::clamp<std::size_t>(kMostPingsOfEndpoint / (active_peers + 1), 2, kMostPings), config.paths);
  const bool pings = stalled || (silent_ns_ > 0 && silent_ns_ >= first_ping_ns);
  pings_ =
      pings ? static_cast<std::uint8_t>(std::clamp<std::size_t>(2 * std::size_t{pings_}, 1, most_pings)) : 0;
  return {.pings = pings_,
          .timed_out = silent_ns_ > timeout_ns,
          .worth_a_notice = before_ns < kNoticeNs && silent_ns_ >= kNoticeNs};
}

void Liveness::on_refused(Nanos now, Nanos rtt_ns) {
  refused_until_ = std::min(refused_until_, now + std::max(kLeastRebuttalNs, 4 * rtt_ns));
}

void Liveness::begin_goodbye(Nanos now, Nanos rtt_ns, std::size_t active_peers) {
  goodbye_interval_ns_ = std::clamp(2 * rtt_ns + kGoodbyeSpacingNs * static_cast<Nanos>(active_peers),
                                    kLeastGoodbyeIntervalNs, kMostGoodbyeIntervalNs);
  goodbye_due_at_ = now + goodbye_interval_ns_;
}

bool Liveness::repeat_goodbye(Nanos now) {
  goodbye_interval_ns_ = std::min(goodbye_interval_ns_ * 3 / 2, kMostGoodbyeIntervalNs);
  goodbye_due_at_ = now + goodbye_interval_ns_;
  return ++goodbyes_ < kGoodbyes;
}

}  // namespace spindrift::transport
