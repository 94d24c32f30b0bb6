#pragma once

// When to poll, sleep, yield and wake the progress thread. Nothing here reads a clock or makes a system call.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "base/nanos.h"

namespace spindrift::runtime::poll_policy {

// One turn of receiving and sending. It is bounded so that ACKs are read in time, and so that a long one does
// not pass for the application's silence.
inline constexpr int kMaxReadsPerTurn = 32;
inline constexpr std::size_t kDatagramsBeforeSending = 8;  // of a backlog; an ACK can time only so many more
inline constexpr int kMaxBurstsPerTurn = 8;
inline constexpr int kMaxFramesPerTurn = 32;  // on AF_XDP rings
inline constexpr Nanos kLongestTurnNs = 120 * kMicrosecond;
// A caller that only sends must still take in ACKs.
inline constexpr Nanos kStalePollNs = 100 * kMicrosecond;
// What a thread that waits for a completion spins for: about what a sleep and a wake-up would cost.
inline constexpr Nanos kSpinBeforeSleepNs = 50 * kMicrosecond;
// What cannot wake the progress thread by itself is looked at so often.
inline constexpr Nanos kBlockedSendIntervalNs = kMillisecond;
inline constexpr Nanos kWaitingSendersIntervalNs = kMillisecond;
inline constexpr Nanos kBusyDeviceIntervalNs = 10 * kMicrosecond;

// Shared memory's sockets, for new neighbours and deaths. Not with a packet in hand, which the caller awaits.
constexpr Nanos shm_service_interval_ns(bool packet_in_hand) {
  return (packet_in_hand ? 400 : 100) * kMicrosecond;
}

// Beside AF_XDP rings, the socket costs many times as much to read, so one that brings nothing is read
// seldom.
constexpr bool socket_is_due(Nanos silent_ns, Nanos unread_ns, bool packet_in_hand) {
  return silent_ns < 100 * kMillisecond || unread_ns > (packet_in_hand ? 200 : 50) * kMicrosecond;
}

// Which of the application's polls go to the kernel. A system call takes longer than a message through shared
// memory, and even the clock takes a tenth of one.
class KernelPolls {
 public:
  // For a caller that has something to do already.
  bool skip() { return ++skipped_ < kMaxSkipped; }
  void on_polled() { skipped_ = 0; }

  // For a caller that waits for shared memory. While this holds, quiet_enough() need not be asked.
  bool skip_untimed() { return untimed_left_ > 0 && untimed_left_-- > 0; }
  bool quiet_enough(Nanos now, Nanos used_at, Nanos polled_at) {
    const bool spinning = now - std::exchange(timed_at_, now) < kSpinningNs;
    const Nanos quiet_ns = now - used_at;
    // The longer the network has been quiet, the less a packet's wait counts.
    if (quiet_ns <= kQuietNs ||
        now - polled_at >= std::clamp(quiet_ns / 256, kLeastIntervalNs, kMostIntervalNs))
      return false;
    untimed_left_ = spinning ? kUntimedPolls : 0;
    return true;
  }
  void on_work() { untimed_left_ = 0; }

 private:
  static constexpr int kMaxSkipped = 4;
  static constexpr Nanos kQuietNs = 200 * kMicrosecond;
  static constexpr Nanos kLeastIntervalNs = 4 * kMicrosecond;
  static constexpr Nanos kMostIntervalNs = 32 * kMicrosecond;
  static constexpr int kUntimedPolls = 15;
  static constexpr Nanos kSpinningNs = 4 * kMicrosecond;  // at most, for that many

  int skipped_ = 0;
  int untimed_left_ = 0;
  Nanos timed_at_ = 0;
};

// How long the application may be silent before the progress thread takes over. Waking it takes the core from
// a rank that computes, and putting its alarm off takes time too, so it waits longer while nobody needs it.
class Takeover {
 public:
  Nanos delay_ns() const { return delay_ns_; }
  void on_thread_needed() {
    needed_ = true;
    delay_ns_ = kLeastDelayNs;
    alarms_put_off_ = 0;
  }
  void on_thread_relieved() {
    if (!std::exchange(needed_, false)) wait_longer();
  }

  // At each poll. Setting a timer takes 10 us on some virtual machines, so the alarm is put off as late as
  // the caller's pauses allow.
  bool must_put_off(Nanos now, Nanos alarm_at) {
    const Nanos gap_ns = now - std::exchange(polled_at_, now);
    if (gap_ns > usual_gap_ns_ && gap_ns < delay_ns_) usual_gap_ns_ = gap_ns;
    if (alarm_at - now >= kLeastLeftNs + std::min(usual_gap_ns_, delay_ns_ * 2 / 3)) return false;
    usual_gap_ns_ -= usual_gap_ns_ / 32;
    if (++alarms_put_off_ % kAlarmsToWaitLonger == 0) wait_longer();
    return true;
  }

 private:
  static constexpr Nanos kLeastDelayNs = 900 * kMicrosecond;  // under a millisecond, with room to wake
  static constexpr Nanos kMostDelayNs = 4 * kLeastDelayNs;    // within what a peer waits before it probes
  static constexpr Nanos kLeastLeftNs = 150 * kMicrosecond;
  static constexpr unsigned kAlarmsToWaitLonger = 64;

  void wait_longer() { delay_ns_ = std::min(2 * delay_ns_, kMostDelayNs); }

  Nanos delay_ns_ = kLeastDelayNs;
  Nanos polled_at_ = 0;
  Nanos usual_gap_ns_ = 0;  // the longest of late, between polls
  unsigned alarms_put_off_ = 0;
  bool needed_ = false;
};

// When a caller that finds nothing gives up its core. Open MPI's blocking send never does, and the rank that
// it waits for may need this very core. But a program that only computes would keep the core for a whole time
// slice, so not before an answer could have come.
class Yielding {
 public:
  // True when should_yield() has to be asked.
  bool on_poll(bool found_something) {
    empty_polls_ = found_something ? 0 : empty_polls_ + 1;
    return !found_something && empty_polls_ % kPollsPerLook == 0;
  }
  // `rtt_ns`: to the host that was last sent to, with empty queues.
  bool should_yield(Nanos now, Nanos rtt_ns) {
    if (empty_polls_ == kPollsPerLook) empty_since_ = now;
    if (now - empty_since_ < std::min(kLeastSpinNs + 2 * rtt_ns, kMostSpinNs)) return false;
    empty_polls_ = 0;
    return true;
  }

 private:
  static constexpr unsigned kPollsPerLook = 32;
  static constexpr Nanos kLeastSpinNs = 10 * kMicrosecond;
  static constexpr Nanos kMostSpinNs = 2 * kMillisecond;

  unsigned empty_polls_ = 0;
  Nanos empty_since_ = 0;
};

}  // namespace spindrift::runtime::poll_policy
