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

// If we never saw the queue empty, it looks so after each of the rival's cuts, and whenever we stand aside.
constexpr double kEmptyRatio = 0.25;
constexpr Nanos kEmptyNs = 250 * kMillisecond;
constexpr int kTimesEmptyIfLong = 3;
constexpr Nanos kMemoryNs = kStandAsidePeriodNs;
constexpr Nanos kMostDoubtNs = 30 * kSecond;

constexpr int kStartingLosses = 2;  // the queue is full already, so the first loss says little of our share

// CUBIC's, at the round trips of a data centre.
constexpr double kPacketsPerRound = 0.53;
constexpr double kKeptAfterLoss = 0.7;

}  // namespace

bool Rivalry::end_round(const Round& round, std::size_t senders) {
  const Nanos period = round.time_of_day / kStandAsidePeriodNs;
  const bool new_period = std::exchange(period_, period) != period;
  if (!competing_) {
    if (senders <= kMostSenders && is_starved(round) && round.time_of_day - ended_at_ >= doubt_ns_)
      begin(round);
  } else if (has_drained(round) || senders > 2 * kMostSenders) {
    end(round);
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
  return competing_;
}

bool Rivalry::is_starved(const Round& round) {
  if (!round.limited || round.queue_ratio < 1) {
    starved_rounds_ = 0;
    return false;
  }
  if (starved_rounds_++ == 0) first_starved_ = round;
  if (starved_rounds_ < kStarvedRounds || round.time_of_day - first_starved_.time_of_day < kStarvedNs)
    return false;
  const bool yielded_in_vain = round.window_bytes < 0.8 * first_starved_.window_bytes &&
                               round.queue_ratio > std::max(first_starved_.queue_ratio, 1.2);
  return yielded_in_vain || round.window_bytes <= 2 * packet_bytes_;
}

bool Rivalry::has_drained(const Round& round) {
  const bool empty = round.queue_ratio < kEmptyRatio;
  if (!empty) queued_at_ = round.time_of_day;
  if (rounds_aside_ == 1) times_empty_ = empty ? times_empty_ + 1 : 0;
  return round.time_of_day - queued_at_ >= kEmptyNs ||
         times_empty_ >= (round.long_base ? kTimesEmptyIfLong : 1);
}

void Rivalry::begin(const Round& round) {
  const bool resumes = window_bytes_ > 0 && round.time_of_day - ended_at_ < kMemoryNs;
  window_bytes_ = std::max({resumes ? window_bytes_ : 0, round.window_bytes, 2 * packet_bytes_});
  if (!resumes) starting_losses_ = kStartingLosses;
  begun_at_ = queued_at_ = round.time_of_day;
  times_empty_ = 0;
  competing_ = delay_varies_ = true;
}

// A rival that was gone at the first look was probably one of us, which is common on slow links.
void Rivalry::end(const Round& round) {
  const bool false_alarm = !round.long_base && round.time_of_day - begun_at_ < kStandAsidePeriodNs * 5 / 4;
  doubt_ns_ = false_alarm ? std::clamp(4 * doubt_ns_, kMemoryNs, kMostDoubtNs) : 0;
  competing_ = false;
  ended_at_ = round.time_of_day;
  starved_rounds_ = rounds_aside_ = 0;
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
