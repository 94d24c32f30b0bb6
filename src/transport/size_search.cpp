#include "transport/size_search.h"

#include <algorithm>

namespace spindrift::transport {
namespace {

constexpr std::uint8_t kMissesToFail = 12;  // even 30% random loss fails a size only once in two million
constexpr std::uint8_t kIdleRounds = 16;    // without a pong, once no data waits
constexpr Nanos kFarNs = 5 * kMillisecond;
constexpr int kFarTries = 6;
constexpr Nanos kTrustNs = 100 * kMillisecond;
constexpr Nanos kRetryCeilingNs = 30 * kSecond;
constexpr Nanos kLongestRoundNs = 250 * kMillisecond;

}  // namespace

Nanos SizeSearch::longest_patience_ns() const { return std::max(kLongestRoundNs, first_patience_ns()); }

void SizeSearch::suspect(std::uint8_t rail, Nanos now) {
  // A search can be waiting on a dead rail, which nobody gives up while it carries no data.
  if (running() && patience_ns_ >= std::min(2 * first_patience_ns(), longest_patience_ns())) rail_ = rail;
  if (host_.searching_size || host_.packet_bytes <= wire::kMinPacketBytes) return;
  if (host_.size_settled_at == 0 || now - host_.size_settled_at > kTrustNs)
    start(host_.packet_bytes, rail, now);
}

void SizeSearch::reconsider(Nanos now) {
  if (!host_.searching_size && host_.packet_bytes < host_.ceiling_bytes &&
      now - host_.size_settled_at > kRetryCeilingNs) {
    start(host_.ceiling_bytes, rails_.working_like(host_.narrowest_rail).route().remote, now);
  }
}

void SizeSearch::start(std::uint16_t bytes, std::uint8_t rail, Nanos now) {
  host_.searching_size = true;
  rail_ = rail;
  too_large_bytes_ = 0;
  idle_rounds_ = 0;
  try_size(bytes, now);
}

void SizeSearch::try_size(std::uint16_t bytes, Nanos now) {
  candidate_bytes_ = bytes;
  ++trial_;
  misses_ = 0;
  patience_ns_ = 0;
  send_round(now);
}

// Where a round trip is long, several tries share it.
void SizeSearch::send_round(Nanos now) {
  // A path that delivers data comes first. Pongs are then asked for on several paths, and others are tried.
  const bool struggles = patience_ns_ > 0;
  const bool far = rails_[rail_].delay().median_ns() > kFarNs;
  awaited_pongs_ = 0;
  first_round_ = round_ + 1;
  for (int tries = 0; tries < (far ? kFarTries : 1); ++tries) {
    awaited_pongs_ |= static_cast<std::uint8_t>(1U << tries);
    ++round_;
    const Path path = struggles && round_ % 2 == 0 ? signals_.any_path() : rails_[rail_].paths().surest();
    signals_.add({.flags = wire::kPadded,
                  .padded_bytes = candidate_bytes_,
                  .token = token(),
                  .rail = rail_,
                  .path = path});
    signals_.add({.flags = static_cast<std::uint16_t>(wire::kPing | (struggles ? wire::kAckNow : 0)),
                  .token = token(),
                  .rail = rail_,
                  .path = path});
  }
  patience_ns_ = std::min(std::max(2 * patience_ns_, first_patience_ns()), longest_patience_ns());
  due_at_ = now + patience_ns_;
}

bool SizeSearch::handle_pong(std::uint32_t echoed, bool padding_came, Nanos now) {
  if (!running() || !same_size(echoed, token())) return false;
  const auto tries = static_cast<std::uint8_t>(echoed - first_round_);
  const unsigned pong = tries < kFarTries ? awaited_pongs_ & 1U << tries : 0;
  if (!padding_came && pong == 0) return false;
  awaited_pongs_ &= static_cast<std::uint8_t>(~pong);
  patience_ns_ = 0;
  idle_rounds_ = 0;
  if (padding_came) {
    host_.packet_bytes = candidate_bytes_;
  } else if (++misses_ < kMissesToFail) {
    if (awaited_pongs_ == 0) send_round(now);
    return false;
  } else {
    too_large_bytes_ = candidate_bytes_;
    // Data moves again at once, at the size that every link has to carry.
    if (host_.packet_bytes >= too_large_bytes_) {
      host_.packet_bytes = wire::kMinPacketBytes;
      for (HostRail& rail : host_.rails) rail.controller().on_losses_explained();
    }
  }
  if (too_large_bytes_ > host_.packet_bytes + 1) {
    try_size(static_cast<std::uint16_t>((host_.packet_bytes + too_large_bytes_) / 2), now);
    return false;
  }
  stop(now);
  if (too_large_bytes_ != 0) host_.narrowest_rail = rail_;
  return too_large_bytes_ != 0;
}

void SizeSearch::handle_timeout(bool wanted, Nanos now) {
  if (now < due_at_) return;
  rail_ = rails_.working_like(rail_).route().remote;
  // Half a search would leave the size too low, so it goes on until the peer falls silent for good.
  if (wanted || (too_large_bytes_ != 0 && ++idle_rounds_ < kIdleRounds)) return send_round(now);
  stop(now);
}

void SizeSearch::stop(Nanos now) {
  candidate_bytes_ = 0;
  due_at_ = kNever;
  host_.size_settled_at = now;
  host_.searching_size = false;
}

}  // namespace spindrift::transport
