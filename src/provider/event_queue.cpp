#include "provider/event_queue.h"

#include <algorithm>

namespace spindrift::provider {

int EventQueue::open(Fabric& fabric, fi_eq_attr* attributes, fid_eq** opened, void* context) {
  if (attributes == nullptr) return -FI_EINVAL;
  if (!WakeSignal::supports(attributes->wait_obj))
    return refuse(-FI_ENOSYS, "fi_eq_open: unsupported wait_obj");
  return hand_out(std::make_unique<EventQueue>(fabric, *attributes, context), opened);
}

EventQueue::EventQueue(Fabric& fabric, const fi_eq_attr& attributes, void* context)
    : fid_eq{.fid = make_fid<EventQueue>(FI_CLASS_EQ, context)},
      fabric_(fabric),
      signal_(attributes.wait_obj) {
  static fi_ops_eq calls = {
      .size = sizeof(fi_ops_eq),
      .read = entry<&EventQueue::read>,
      .readerr = [](fid_eq*, fi_eq_err_entry*, std::uint64_t) -> ssize_t { return -FI_EAGAIN; },
      .write = entry<&EventQueue::write>,
      .sread = entry<&EventQueue::wait_and_read>,
      .strerror = [](fid_eq*, int error, const void*, char* buffer,
                     std::size_t size) { return give_text(fi_strerror(error), buffer, size); }};
  ops = &calls;
}

int EventQueue::control(int command, void* argument) {
  const std::lock_guard lock(mutex_);
  return signal_.control(command, argument);
}

int EventQueue::try_wait() {
  const std::lock_guard lock(mutex_);
  if (!signal_.has_wait_object()) return -FI_EINVAL;
  if (!events_.empty()) return -FI_EAGAIN;
  signal_.rearm();
  return 0;
}

ssize_t EventQueue::write(std::uint32_t type, const void* buffer, std::size_t size, std::uint64_t /*flags*/) {
  const auto* bytes = static_cast<const std::byte*>(buffer);
  const std::lock_guard lock(mutex_);
  events_.push_back({.type = type, .bytes = {bytes, bytes + size}});
  signal_.notify();
  return static_cast<ssize_t>(size);
}

ssize_t EventQueue::read(std::uint32_t* type, void* buffer, std::size_t size, std::uint64_t flags) {
  const std::lock_guard lock(mutex_);
  return take(type, buffer, size, flags);
}

ssize_t EventQueue::wait_and_read(std::uint32_t* type, void* buffer, std::size_t size, int timeout_ms,
                                  std::uint64_t flags) {
  const Nanos until_ns = WakeSignal::deadline_ns(timeout_ms);
  std::unique_lock lock(mutex_);
  while (events_.empty() && signal_.sleep(lock, until_ns)) {
  }
  return take(type, buffer, size, flags);
}

ssize_t EventQueue::take(std::uint32_t* type, void* buffer, std::size_t size, std::uint64_t flags) {
  if (events_.empty()) return -FI_EAGAIN;
  const Event& event = events_.front();
  const std::size_t event_bytes = event.bytes.size();
  if (size < event_bytes) return -FI_ETOOSMALL;
  if (type != nullptr) *type = event.type;
  std::ranges::copy(event.bytes, static_cast<std::byte*>(buffer));
  if ((flags & FI_PEEK) == 0) events_.pop_front();
  return static_cast<ssize_t>(event_bytes);
}

}  // namespace spindrift::provider
