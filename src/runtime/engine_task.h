#pragma once

#include <poll.h>

#include <vector>

#include "base/file_descriptor.h"
#include "base/nanos.h"
#include "runtime/poll_policy.h"

namespace spindrift::runtime {

// Something that needs progress, and the dead man's switch that decides who provides it.
//
// While the application polls, it keeps pushing an alarm into the future and the progress thread never wakes.
// When the alarm rings, the progress thread is in charge until the next poll. All calls need the engine's
// lock.
class EngineTask {
 public:
  // An invalid `alarm()` afterwards means that descriptors have run out.
  EngineTask();

  const FileDescriptor& alarm() const { return alarm_; }

  // The application is driving.
  void note_poll(Nanos now) {
    if (takeover_.must_put_off(now, alarm_at_) || thread_in_charge_) take_charge(now);
  }

  // The application is about to send, and will want the answer itself. note_work() must follow.
  void note_send() {
    if (watching_) unwatch_socket();
  }

  // The application has left work behind, and may never call again.
  void note_work() {
    if (thread_in_charge_ && !alarm_is_near_) wake_thread_soon();
  }

  // The application is about to sleep.
  void hand_over();

  // For the progress thread: serves if it is in charge, and says what to sleep on.
  void take_turn(std::vector<pollfd>& waits);

 protected:
  ~EngineTask() = default;

  // For one that the application will poll, before it is attached: makes changes of charge cheaper, if there
  // are descriptors for it. `socket` is the busiest of those that serve() waits on.
  void expect_polls(int socket);

  // From serve(): it has done something that a peer may have been waiting for.
  void note_needed() { takeover_.on_thread_needed(); }

  // Makes progress, and returns when to be called again at the latest; kNever to wait for `waits` alone.
  virtual Nanos serve(std::vector<pollfd>& waits) = 0;

 private:
  void take_charge(Nanos now);
  void wake_thread_soon();
  void set_alarm(Nanos at);
  void unwatch_socket();
  void watch_socket(std::vector<pollfd>& waits);

  FileDescriptor alarm_;
  FileDescriptor spare_alarm_;  // never set; may be invalid
  FileDescriptor watch_;        // an epoll set; may be invalid
  int socket_ = -1;
  bool watching_ = false;
  poll_policy::Takeover takeover_;
  Nanos alarm_at_ = kNever;
  bool thread_in_charge_ = true;
  bool thread_has_served_ = false;  // since the application last took charge
  bool alarm_is_near_ = false;
};

}  // namespace spindrift::runtime
