#include "provider/reporter.h"

#include <algorithm>

namespace spindrift::provider {
namespace {

constexpr std::uint64_t kIncomingEvents = FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE;

// What a ticket would hold, had the peer's operation one.
std::uint64_t flags_of_remote(const message::Completion& completion) {
  using enum message::Operation;
  const message::Operation operation = completion.operation;
  return (operation == kRemoteRead || operation == kRemoteWrite ? FI_RMA : FI_ATOMIC) |
         (operation == kRemoteWrite || operation == kRemoteAtomic ? FI_REMOTE_WRITE : FI_REMOTE_READ) |
         (completion.remote_data ? FI_COMPLETION : 0);
}

}  // namespace

int Reporter::bind(CompletionQueue& queue, std::uint64_t flags) {
  const bool transmits = (flags & FI_TRANSMIT) != 0;
  const bool receives = (flags & FI_RECV) != 0;
  if ((flags & ~(FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION)) != 0 || !(transmits || receives))
    return -FI_EBADFLAGS;
  if (&queue.domain() != &domain_) return -FI_EDOMAIN;
  if ((transmits && transmit_.queue) || (receives && receive_.queue)) {
    return refuse(-FI_EINVAL, "fi_ep_bind: this direction has a completion queue already");
  }
  for (Side* side : {transmits ? &transmit_ : nullptr, receives ? &receive_ : nullptr}) {
    if (side == nullptr) continue;
    side->queue.bind(queue);
    side->forced_flags = (flags & FI_SELECTIVE_COMPLETION) != 0 ? 0 : FI_COMPLETION;
  }
  return 0;
}

int Reporter::bind(Counter& counter, std::uint64_t flags) {
  if ((flags & ~(kMessageDirections | kMemoryDirections)) != 0) return -FI_EBADFLAGS;
  if (&counter.domain() != &domain_) return -FI_EDOMAIN;
  for (std::size_t event = 0; event < counters_.size(); ++event) {
    if ((flags & kCountedEvents[event]) != 0 && counters_[event]) {
      return refuse(-FI_EINVAL, "fi_ep_bind: this kind of operation has a counter already");
    }
  }
  for (std::size_t event = 0; event < counters_.size(); ++event) {
    if ((flags & kCountedEvents[event]) != 0) counters_[event].bind(counter);
  }
  has_counters_ = true;
  transmit_.counted |= (flags & ~kIncomingEvents) != 0;
  receive_.counted |= (flags & FI_RECV) != 0;
  return 0;
}

void Reporter::start(runtime::Port& port, const AddressVector* sources) {
  port_ = &port;
  sources_ = sources;
  domain_.ports().push_back(port_);
  if (transmit_.queue) transmit_.queue->ports().push_back(port_);
  if (receive_.queue && receive_.queue.get() != transmit_.queue.get())
    receive_.queue->ports().push_back(port_);
}

void Reporter::stop() {
  std::erase(domain_.ports(), port_);
  if (transmit_.queue) std::erase(transmit_.queue->ports(), port_);
  if (receive_.queue) std::erase(receive_.queue->ports(), port_);
  port_ = nullptr;
}

void Reporter::on_completion(const message::Completion& completion) {
  if (port_ == nullptr) return;
  const bool remote = completion.operation >= message::Operation::kRemoteRead;
  const bool succeeded = completion.status == message::Status::kOk;
  std::uint64_t flags = remote ? flags_of_remote(completion) : completion.ticket.flags;
  const bool incoming = (flags & kIncomingEvents) != 0;
  const bool peeks = (flags & FI_PEEK) != 0;
  if (has_counters_ && completion.carries_message && !peeks) count(flags, succeeded);
  if (remote && succeeded) count_for_region(completion);
  // The application must learn that it has its multi-receive buffer back, whatever it selected.
  if (succeeded && (flags & FI_COMPLETION) == 0 && !completion.buffer_released) return;

  flags &= completion.carries_message || !succeeded ? ~(FI_COMPLETION | FI_PEEK) : 0;
  if (completion.buffer_released) flags |= FI_MULTI_RECV;
  if (incoming && completion.remote_data) flags |= FI_REMOTE_CQ_DATA;
  const auto fill = [&](fi_cq_tagged_entry& fields) {
    fields.op_context = completion.ticket.context;
    fields.flags = flags;
    fields.len = completion.bytes;
    fields.buf = completion.buffer;
    fields.data = completion.remote_data.value_or(0);
    fields.tag = remote ? 0 : completion.tag;
  };
  const Side& side = incoming ? receive_ : transmit_;
  if (!succeeded) [[unlikely]] {
    fi_cq_tagged_entry fields;
    fill(fields);
    return report_failure(completion, fields, side);
  }
  if (!side.queue) return;
  const bool names_source = sources_ != nullptr && incoming && completion.peer != link::kAnyPeer;
  side.queue->push(names_source ? sources_->index_of(port_->peer_address(completion.peer)) : FI_ADDR_NOTAVAIL,
                   incoming && !peeks, fill);
}

void Reporter::count(std::uint64_t flags, bool succeeded) {
  for (std::size_t event = 0; event < counters_.size(); ++event) {
    if ((flags & kCountedEvents[event]) != 0 && counters_[event]) counters_[event]->count(succeeded);
  }
}

void Reporter::count_for_region(const message::Completion& completion) {
  if (completion.operation == message::Operation::kRemoteRead) return;
  const auto bound = domain_.region_counters().find(completion.tag);
  if (bound != domain_.region_counters().end()) bound->second->count(true);
}

void Reporter::report_failure(const message::Completion& completion, const fi_cq_tagged_entry& fields,
                              const Side& side) {
  ErrorDetails failure{.status = completion.status, .overflow_bytes = completion.overflow_bytes};
  if (completion.peer != link::kAnyPeer) failure.peer = port_->peer_address(completion.peer).locators[0];

  // Open MPI crashes on an entry without a context, which is what its tagged injects would give.
  const bool anonymous = fields.op_context == nullptr;
  const bool tagged_inject = anonymous && completion.ticket.flags == (FI_TAGGED | FI_SEND);
  if (side.queue && !tagged_inject) side.queue->push_failure(fields, failure);

  const bool asked_for =
      completion.status == message::Status::kCancelled || completion.status == message::Status::kNoMessage;
  const std::pair cause(completion.peer, completion.status);
  if ((anonymous || !side.queue) && !asked_for && std::exchange(last_warning_, cause) != cause) {
    runtime::warn("an operation failed: " + describe(failure));
  }
}

}  // namespace spindrift::provider
