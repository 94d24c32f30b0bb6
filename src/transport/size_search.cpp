#include "transport/size_search.h"

#include <algorithm>

namespace spindrift::transport {
namespace {

constexpr std::uint8_t kMissesToFail = 12;  // even 30% random loss fails a size only once in two million
constexpr Nanos kTrustNs = 100 * kMillisecond;
constexpr Nanos kRetryCeilingNs = 30 * kSecond;
constexpr Nanos kLongestRoundNs = 250 * kMillisecond;

}  // namespace

void SizeSearch::suspect(std::uint8_t rail, Nanos rtt_ns, Nanos now) {
  // A search can be waiting on a dead rail, which nobody gives up while it carries no data.
  if (running() && patience_ns_ >= std::min(2 * first_patience_ns(), kLongestRoundNs)) rail_ = rail;
  if (running() || packet_bytes_ <= wire::kMinPacketBytes) return;
  if (settled_at_ == 0 || now - settled_at_ > kTrustNs) start(packet_bytes_, rail, rtt_ns, now);
}

void SizeSearch::reconsider(std::uint8_t rail, Nanos rtt_ns, Nanos now) {
  if (running() || packet_bytes_ == ceiling_bytes_) return;
  if (settled_at_ == 0) settled_at_ = now;
  if (now - settled_at_ > kRetryCeilingNs) start(ceiling_bytes_, rail, rtt_ns, now);
}

void SizeSearch::start(std::uint16_t bytes, std::uint8_t rail, Nanos rtt_ns, Nanos now) {
  rail_ = rail;
  rtt_ns_ = rtt_ns;
  too_large_bytes_ = 0;
  try_size(bytes, now);
}

void SizeSearch::try_size(std::uint16_t bytes, Nanos now) {
  candidate_bytes_ = bytes;
  ++trial_;
  misses_ = 0;
  patience_ns_ = 0;
  send_round(now);
}

void SizeSearch::send_round(Nanos now) {
  ++round_;
  const Path path = signals_.any_path();
  signals_.add({.flags = wire::kPadded,
                .padded_bytes = candidate_bytes_,
                .token = token(),
                .rail = rail_,
                .path = path});
  signals_.add({.flags = wire::kPing, .token = token(), .rail = rail_, .path = path});
  patience_ns_ = std::min(std::max(2 * patience_ns_, first_patience_ns()), kLongestRoundNs);
  due_at_ = now + patience_ns_;
}

bool SizeSearch::handle_pong(std::uint32_t echoed, bool padding_came, Nanos now) {
  if (!running() || !same_size(echoed, token()) || (!padding_came && echoed != token())) return false;
  patience_ns_ = 0;
  if (padding_came) {
    packet_bytes_ = candidate_bytes_;
  } else if (++misses_ < kMissesToFail) {
    send_round(now);
    return false;
  } else {
    too_large_bytes_ = candidate_bytes_;
    // Data moves again at once, at the size that every link has to carry.
    if (packet_bytes_ >= too_large_bytes_) packet_bytes_ = wire::kMinPacketBytes;
  }
  if (too_large_bytes_ > packet_bytes_ + 1) {
    try_size(static_cast<std::uint16_t>((packet_bytes_ + too_large_bytes_) / 2), now);
    return false;
  }
  stop(now);
  return too_large_bytes_ != 0;
}

void SizeSearch::handle_timeout(std::uint8_t rail, bool wanted, Nanos now) {
  if (now < due_at_) return;
  rail_ = rail;
  // Half a search would leave the size too low, so it goes on until the peer falls silent for good.
  if (wanted || (too_large_bytes_ != 0 && patience_ns_ < kLongestRoundNs)) return send_round(now);
  stop(now);
}

void SizeSearch::stop(Nanos now) {
  candidate_bytes_ = 0;
  due_at_ = kNever;
  settled_at_ = now;
}

}  // namespace spindrift::transport
