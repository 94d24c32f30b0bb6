#include "runtime/engine_task.h"

#include <sys/epoll.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <utility>

#include "io/clock.h"

namespace spindrift::runtime {
namespace {

FileDescriptor new_timer() {
  return FileDescriptor(timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC));
}

// This also clears a ring that has not been read.
void set_timer(const FileDescriptor& timer, Nanos at) {
  const itimerspec setting{.it_value = io::to_timespec(at == kNever ? 0 : std::max<Nanos>(at, 1))};
  timerfd_settime(timer.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
}

}  // namespace

EngineTask::EngineTask() : alarm_(new_timer()) {}

void EngineTask::expect_polls(int socket) {
  spare_alarm_ = new_timer();
  watch_ = FileDescriptor(epoll_create1(EPOLL_CLOEXEC));
  socket_ = socket;
}

// Through a set from which the application can take it, or its first packet would wake the progress thread
// for nothing.
void EngineTask::watch_socket(std::vector<pollfd>& waits) {
  epoll_event event{.events = EPOLLIN};
  watching_ = watching_ || (watch_.valid() && epoll_ctl(watch_.get(), EPOLL_CTL_ADD, socket_, &event) == 0);
  const auto wait = std::ranges::find(waits, socket_, &pollfd::fd);
  if (watching_ && wait != waits.end()) wait->fd = watch_.get();
}

// Putting off the kernel's next timer programs the hardware twice. Setting a later one and then cancelling
// the first does so once.
void EngineTask::take_charge(Nanos now) {
  if (watching_) unwatch_socket();
  if (std::exchange(thread_has_served_, false)) takeover_.on_thread_relieved();
  if (thread_in_charge_ && alarm_is_near_ && alarm_at_ - now > takeover_.delay_ns() / 2) {
    thread_in_charge_ = false;  // a post has just set the alarm
    return;
  }
  const bool swaps = !std::exchange(thread_in_charge_, false) && spare_alarm_.valid();
  if (swaps) std::swap(alarm_, spare_alarm_);
  set_alarm(now + takeover_.delay_ns());
  if (swaps) set_timer(spare_alarm_, kNever);
}

void EngineTask::unwatch_socket() {
  watching_ = false;
  epoll_ctl(watch_.get(), EPOLL_CTL_DEL, socket_, nullptr);
}

void EngineTask::wake_thread_soon() {
  alarm_is_near_ = true;
  if (const Nanos soon = io::now() + takeover_.delay_ns(); soon < alarm_at_) set_alarm(soon);
}

void EngineTask::hand_over() {
  thread_in_charge_ = alarm_is_near_ = true;
  set_alarm(0);
}

void EngineTask::take_turn(std::vector<pollfd>& waits) {
  waits.push_back({.fd = alarm_.get(), .events = POLLIN});
  if (spare_alarm_.valid()) waits.push_back({.fd = spare_alarm_.get(), .events = POLLIN});
  if (!thread_in_charge_ && io::now() < alarm_at_) return;
  thread_in_charge_ = thread_has_served_ = true;
  alarm_is_near_ = false;
  const Nanos due_at = serve(waits);
  watch_socket(waits);
  if (due_at != alarm_at_ || due_at <= io::now()) set_alarm(due_at);
}

void EngineTask::set_alarm(Nanos at) {
  alarm_at_ = at;
  set_timer(alarm_, at);
}

}  // namespace spindrift::runtime
