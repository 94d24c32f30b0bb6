#include "runtime/client.h"

#include <sys/timerfd.h>

#include <algorithm>

#include "io/clock.h"

namespace spindrift::runtime {

Client::Client() : alarm_(timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC)) {}

void Client::take_charge(Nanos now) {
  helper_in_charge_ = false;
  set_alarm(now + kTakeoverNs);
}

void Client::wake_helper_soon() {
  alarm_is_near_ = true;
  if (const Nanos soon = io::now() + kTakeoverNs; soon < alarm_at_) set_alarm(soon);
}

void Client::hand_over() {
  helper_in_charge_ = alarm_is_near_ = true;
  set_alarm(0);
}

void Client::take_turn(std::vector<pollfd>& waits) {
  waits.push_back({.fd = alarm_.get(), .events = POLLIN});
  if (!helper_in_charge_ && io::now() < alarm_at_) return;
  helper_in_charge_ = true;
  alarm_is_near_ = false;
  const Nanos due_at = serve(waits);
  if (due_at != alarm_at_ || due_at <= io::now()) set_alarm(due_at);
}

// Setting the timer also clears a ring that has not been read.
void Client::set_alarm(Nanos at) {
  alarm_at_ = at;
  const itimerspec setting{.it_value = io::to_timespec(at == kNever ? 0 : std::max<Nanos>(at, 1))};
  timerfd_settime(alarm_.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
}

}  // namespace spindrift::runtime
