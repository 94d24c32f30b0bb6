#pragma once

#include <poll.h>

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
    // Setting a timer takes 10 us on some virtual machines, so a caller that polls often does it late.
    const Nanos gap_ns = now - std::exchange(polled_at_, now);
    if (helper_in_charge_ || alarm_at_ - now < kLeastLeftNs + gap_ns) take_charge(now);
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

  // For one that the application will poll, before it is attached.
  void add_spare_alarm();

  // Makes progress, and returns when to be called again at the latest; kNever to wait for `waits` alone.
  virtual Nanos serve(std::vector<pollfd>& waits) = 0;

 private:
  // Under a millisecond, with room for the helper to wake.
  static constexpr Nanos kTakeoverNs = 900 * kMicrosecond;
  static constexpr Nanos kLeastLeftNs = 200 * kMicrosecond;

  void take_charge(Nanos now);
  void wake_helper_soon();
  void set_alarm(Nanos at);

  FileDescriptor alarm_;
  FileDescriptor spare_alarm_;  // never set; may be invalid
  Nanos polled_at_ = 0;
  Nanos alarm_at_ = kNever;
  bool helper_in_charge_ = true;
  bool alarm_is_near_ = false;
};

}  // namespace spindrift::runtime
