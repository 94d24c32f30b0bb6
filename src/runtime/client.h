#pragma once

#include <poll.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "base/file_descriptor.h"
#include "base/nanos.h"

namespace spindrift::runtime {

// Something that needs progress, and the dead man's switch that decides who provides it.
//
// While the application polls, it keeps pushing an alarm into the future and the helper thread never wakes.
// When the alarm rings, the helper is in charge until the next poll. All calls need the engine's lock.
class Client {
 public:
  // An invalid `alarm()` afterwards means that descriptors have run out.
  Client();

  const FileDescriptor& alarm() const { return alarm_; }

  // The application is driving.
  void note_poll(Nanos now) {
    // Setting a timer takes 10 us on some virtual machines, so it is done as late as the caller's pauses
    // allow.
    const Nanos gap_ns = now - std::exchange(polled_at_, now);
    if (gap_ns > usual_gap_ns_ && gap_ns < kTakeoverNs) usual_gap_ns_ = std::min(gap_ns, kLongestGapNs);
    if (helper_in_charge_ || alarm_at_ - now < kLeastLeftNs + usual_gap_ns_) take_charge(now);
  }

  // The application is about to send, and will want the answer itself. note_work() must follow.
  void note_send() {
    if (watching_) unwatch_socket();
  }

  // The application has left work behind, and may never call again.
  void note_work() {
    if (helper_in_charge_ && !alarm_is_near_) wake_helper_soon();
  }

  // The application is about to sleep.
  void hand_over();

  // For the helper: serves if it is in charge, and says what to sleep on.
  void take_turn(std::vector<pollfd>& waits);

 protected:
  ~Client() = default;

  // For one that the application will poll, before it is attached: makes changes of charge cheaper, if there
  // are descriptors for it. `socket` is the busiest of those that serve() waits on.
  void expect_polls(int socket);

  // Makes progress, and returns when to be called again at the latest; kNever to wait for `waits` alone.
  virtual Nanos serve(std::vector<pollfd>& waits) = 0;

 private:
  // Under a millisecond, with room for the helper to wake.
  static constexpr Nanos kTakeoverNs = 900 * kMicrosecond;
  static constexpr Nanos kLeastLeftNs = 150 * kMicrosecond;
  static constexpr Nanos kLongestGapNs = 600 * kMicrosecond;

  void take_charge(Nanos now);
  void wake_helper_soon();
  void set_alarm(Nanos at);
  void unwatch_socket();
  void watch_socket(std::vector<pollfd>& waits);

  FileDescriptor alarm_;
  FileDescriptor spare_alarm_;  // never set; may be invalid
  FileDescriptor watch_;        // an epoll set; may be invalid
  int socket_ = -1;
  bool watching_ = false;
  Nanos polled_at_ = 0;
  Nanos usual_gap_ns_ = 0;  // the longest of late, between polls
  Nanos alarm_at_ = kNever;
  bool helper_in_charge_ = true;
  bool alarm_is_near_ = false;
};

}  // namespace spindrift::runtime
