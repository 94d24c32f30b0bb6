#include "provider/completion_queue.h"

#include <sched.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cstring>

namespace spindrift::provider {
namespace {

// MPI libraries meet these in every healthy job, and the status says all that there is to say.
bool is_routine(message::Status status) {
  return status == message::Status::kNoMessage || status == message::Status::kCancelled;
}

const char* explain_error(fid_cq* /*queue*/, int code, const void* error_data, char* buffer,
                          std::size_t size) {
  const auto status = static_cast<message::Status>(code);
  const bool has_text = error_data != nullptr && !is_routine(status);
  return give_text(has_text ? static_cast<const char*>(error_data) : meaning_of(status).text, buffer, size);
}

// Some callers leave err_data and its size unset. So a buffer counts as offered only if its size is
// plausible, and the kernel does the copy, which then cannot fault.
bool copy_to_caller(std::string text, fi_cq_err_entry& error) {
  constexpr std::size_t kPlausibleBytes = 64 * kKiB;
  if (error.err_data_size == 0 || error.err_data_size > kPlausibleBytes) return false;
  text.resize(std::min(text.size(), error.err_data_size - 1));
  const iovec from{text.data(), text.size() + 1};
  const iovec to{error.err_data, from.iov_len};
  if (process_vm_writev(getpid(), &from, 1, &to, 1, 0) != static_cast<ssize_t>(to.iov_len)) return false;
  error.err_data_size = to.iov_len;
  return true;
}

}  // namespace

int CompletionQueue::open(Domain& owner, fi_cq_attr* attributes, fid_cq** opened, void* context) {
  if (attributes == nullptr) return -FI_EINVAL;
  if (attributes->format > FI_CQ_FORMAT_TAGGED) return refuse(-FI_EINVAL, "fi_cq_open: unknown format");
  if ((attributes->flags & ~FI_AFFINITY) != 0) return refuse(-FI_EBADFLAGS, "fi_cq_open: unsupported flags");
  if (!WakeSignal::supports(attributes->wait_obj))
    return refuse(-FI_ENOSYS, "fi_cq_open: unsupported wait_obj");
  if (attributes->format == FI_CQ_FORMAT_UNSPEC) attributes->format = FI_CQ_FORMAT_CONTEXT;
  return hand_out(std::make_unique<CompletionQueue>(owner, *attributes, context), opened);
}

CompletionQueue::CompletionQueue(Domain& owner, const fi_cq_attr& attributes, void* context)
    : fid_cq{.fid = make_fid<CompletionQueue>(FI_CLASS_CQ, context),
             .ops = attributes.format == FI_CQ_FORMAT_TAGGED ? ops_for<fi_cq_tagged_entry>()
                    : attributes.format == FI_CQ_FORMAT_DATA ? ops_for<fi_cq_data_entry>()
                    : attributes.format == FI_CQ_FORMAT_MSG  ? ops_for<fi_cq_msg_entry>()
                                                             : ops_for<fi_cq_entry>()},
      Waitable(owner, bound_ports_, attributes.wait_obj),
      capacity_(attributes.size != 0 ? attributes.size : 2 * kQueueDepth) {}

template <typename Format>
fi_ops_cq* CompletionQueue::ops_for() {
  static fi_ops_cq calls = {.size = sizeof(fi_ops_cq),
                            .read = entry<&CompletionQueue::read<Format>>,
                            .readfrom = entry<&CompletionQueue::read_from<Format>>,
                            .readerr = entry<&CompletionQueue::read_failure>,
                            .sread = entry<&CompletionQueue::wait_and_read<Format>>,
                            .sreadfrom = entry<&CompletionQueue::wait_and_read_from<Format>>,
                            .signal = entry<&CompletionQueue::interrupt>,
                            .strerror = explain_error};
  return &calls;
}

template <typename Format>
ssize_t CompletionQueue::read(void* buffer, std::size_t count) {
  return read_from<Format>(buffer, count, nullptr);
}

template <typename Format>
[[gnu::always_inline]] inline ssize_t CompletionQueue::read_from(void* buffer, std::size_t count,
                                                                 fi_addr_t* sources) {
  Lock lock(engine());
  // Open MPI reads until it gets nothing before it lets the application reply.
  drive(gave_entries_ || !entries_.empty());
  const ssize_t result = take<Format>(buffer, count, sources);
  if (yielding_.on_poll(gave_entries_)) consider_yielding(lock);
  return result;
}

void CompletionQueue::consider_yielding(Lock& lock) {
  Nanos rtt_ns = 0;
  for (const runtime::Port* port : bound_ports_) rtt_ns = std::max(rtt_ns, port->latest_base_rtt_ns());
  if (!yielding_.should_yield(io::now(), rtt_ns)) return;
  lock.unlock();
  sched_yield();
}

template <typename Format>
ssize_t CompletionQueue::wait_and_read(void* buffer, std::size_t count, const void* condition,
                                       int timeout_ms) {
  return wait_and_read_from<Format>(buffer, count, nullptr, condition, timeout_ms);
}

// A threshold is only a hint, which a provider may ignore.
template <typename Format>
ssize_t CompletionQueue::wait_and_read_from(void* buffer, std::size_t count, fi_addr_t* sources,
                                            const void* /*condition*/, int timeout_ms) {
  Lock lock(engine());
  const std::uint64_t interrupts = interrupts_;
  await(lock, timeout_ms,
        [&] { return !entries_.empty() || interrupt_pending_ || interrupts_ != interrupts; });
  if (entries_.empty()) interrupt_pending_ = false;
  return take<Format>(buffer, count, sources);
}

template <typename Format>
[[gnu::always_inline]] inline ssize_t CompletionQueue::take(void* buffer, std::size_t count,
                                                            fi_addr_t* sources) {
  std::size_t taken = 0;
  for (; taken < count && !entries_.empty() && !entries_.front().failed; ++taken) {
    std::memcpy(static_cast<Format*>(buffer) + taken, &entries_.front().fields, sizeof(Format));
    if (sources != nullptr) sources[taken] = entries_.front().source;
    paid_entries_ -= entries_.front().paid ? 1 : 0;
    entries_.pop_front();
  }
  gave_entries_ = taken > 0;
  if (taken > 0) return static_cast<ssize_t>(taken);
  if (entries_.empty()) {
    if (entries_.capacity() / 4 > capacity_) entries_ = {};  // it grew for a flood
    return -FI_EAGAIN;
  }
  return entries_.front().failed ? -FI_EAVAIL : 0;
}

void CompletionQueue::push_failure(const fi_cq_tagged_entry& fields, const ErrorDetails& failure) {
  failures_.push_back(failure);
  entries_.push_back({.fields = fields, .failed = true});
  notify();
}

ssize_t CompletionQueue::read_failure(fi_cq_err_entry* error, std::uint64_t /*flags*/) {
  const std::lock_guard lock(engine());
  if (entries_.empty() || !entries_.front().failed) return -FI_EAGAIN;
  const ErrorDetails& failure = failures_.front();
  std::memcpy(error, &entries_.front().fields, sizeof(fi_cq_tagged_entry));
  error->olen = failure.overflow_bytes;
  error->err = meaning_of(failure.status).error;
  error->prov_errno = static_cast<int>(failure.status);
  give_error_data(failure, *error);
  entries_.pop_front();
  failures_.pop_front();
  return 1;
}

void CompletionQueue::give_error_data(const ErrorDetails& failure, fi_cq_err_entry& error) {
  const bool has_size = !is_before_api_1_5(domain().api_version());
  // A caller that uses one entry again offers us our own buffer.
  const bool offers = has_size && error.err_data_size > 0 && error.err_data != failure_text_.data();
  std::size_t bytes = 0;
  if (is_routine(failure.status)) {
    if (!offers) error.err_data = nullptr;
  } else {
    const std::string text = describe(failure);
    if (offers && copy_to_caller(text, error)) return;
    give_text(text.c_str(), failure_text_.data(), failure_text_.size());
    error.err_data = failure_text_.data();
    bytes = std::strlen(failure_text_.data()) + 1;
  }
  if (has_size) error.err_data_size = bytes;
}

int CompletionQueue::interrupt() {
  const std::lock_guard lock(engine());
  interrupt_pending_ = true;
  ++interrupts_;
  notify();
  return 0;
}

int CompletionQueue::try_wait() {
  return prepare_to_sleep([&] { return !entries_.empty(); });
}

bool CompletionQueue::poll_for_news() {
  const std::lock_guard lock(engine());
  drive(!entries_.empty());
  return !entries_.empty();
}

}  // namespace spindrift::provider
