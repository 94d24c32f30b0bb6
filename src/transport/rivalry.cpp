#include "transport/rivalry.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace spindrift::transport {
namespace {

constexpr std::size_t kMostSenders = 4;  // more may hold a long queue by their least windows alone
constexpr int kStarvedRounds = 8;
constexpr Nanos kStarvedNs = 30 * kMillisecond;
constexpr Nanos kStandAsidePeriodNs = 2 * kSecond;
constexpr int kRoundsAside = 4;  // one for all to notice, one to drain, and two to measure

constexpr int kStartingLosses = 2;  // the queue is full already, so the first loss says little of our share

// CUBIC's, at the round trips of a data centre.
constexpr double kPacketsPerRound = 0.53;
constexpr double kKeptAfterLoss = 0.7;

}  // namespace

bool Rivalry::end_round(const Round& round, std::size_t senders) {
  const Nanos period = round.time_of_day / kStandAsidePeriodNs;
  const bool new_period = std::exchange(period_, period) != period;
  if (window_bytes_ == 0) {
    if (senders > kMostSenders || !is_starved(round)) return false;
    window_bytes_ = 2 * packet_bytes_;
    starting_losses_ = kStartingLosses;
    delay_varies_ = true;
  } else if (round.queue_ratio < 0.25 || senders > 2 * kMostSenders) {
    window_bytes_ = 0;
    starved_rounds_ = rounds_aside_ = 0;
  } else if (rounds_aside_ > 0) {
    if (--rounds_aside_ == 0) {
      const double before = std::exchange(queue_ratio_aside_, round.queue_ratio);
      delay_varies_ = std::abs(round.queue_ratio - before) > before / 20;
    }
  } else if (new_period) {
    rounds_aside_ = kRoundsAside;
  } else {
    compete(round, senders);
  }
  return window_bytes_ > 0;
}

bool Rivalry::is_starved(const Round& round) {
  if (!round.limited || round.queue_ratio < 1 || round.window_bytes > 2 * packet_bytes_) {
    starved_rounds_ = 0;
    return false;
  }
  if (starved_rounds_++ == 0) starved_since_ = round.time_of_day;
  return starved_rounds_ >= kStarvedRounds && round.time_of_day - starved_since_ >= kStarvedNs;
}

// The senders of one receiver together grow like one connection.
void Rivalry::compete(const Round& round, std::size_t senders) {
  if (std::exchange(just_cut_, false)) return;  // one overflow shows in two rounds
  if (round.lost) {
    window_bytes_ = std::max(window_bytes_ * kKeptAfterLoss, packet_bytes_ / 2);
    just_cut_ = true;
    starting_losses_ = std::max(starting_losses_ - 1, 0);
  } else if (round.limited && window_bytes_ <= round.window_bytes) {
    const double step_bytes = kPacketsPerRound * packet_bytes_ / static_cast<double>(senders);
    window_bytes_ += starting_losses_ > 0 ? window_bytes_ / 4 : step_bytes;
  }
}

}  // namespace spindrift::transport
