#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <utility>

#include "message/completion.h"
#include "provider/address_vector.h"
#include "provider/completion_queue.h"
#include "provider/counter.h"

namespace spindrift::provider {

// Turns an endpoint's completions into entries and counts, for the queues and counters that are bound to it.
// A ticket's flags are those of its entry, with FI_COMPLETION if success should make one and FI_PEEK if no
// message is consumed. Every call needs the lock held.
class Reporter final : public message::CompletionSink {
 public:
  // Where one direction's operations are reported.
  struct Side {
    Use<CompletionQueue> queue;
    std::uint64_t forced_flags = 0;  // FI_COMPLETION, unless completion is selective
    bool counted = false;

    // Zero when an operation with these flags may be posted.
    int admit(std::uint64_t flags) const {
      if (!queue) return counted ? 0 : -FI_ENOCQ;
      return (flags & FI_COMPLETION) != 0 && queue->full() ? -FI_EAGAIN : 0;
    }
  };

  explicit Reporter(Domain& domain) : domain_(domain) {}

  int bind(CompletionQueue& queue, std::uint64_t flags);
  int bind(Counter& counter, std::uint64_t flags);

  // From now on the queues drive the port. `sources` is null unless entries should name their sender.
  void start(runtime::Port& port, const AddressVector* sources);
  void stop();

  const Side& transmit() const { return transmit_; }
  const Side& receive() const { return receive_; }

  void on_completion(const message::Completion& completion) override;
  std::size_t unread_bytes() const override { return receive_.queue ? receive_.queue->unread_bytes() : 0; }

 private:
  void count(std::uint64_t flags, bool succeeded);
  void count_for_region(const message::Completion& completion);
  void report_failure(const message::Completion& completion, const fi_cq_tagged_entry& fields,
                      const Side& side);

  // In the order of counters_.
  static constexpr std::array<std::uint64_t, 6> kCountedEvents = {FI_SEND,  FI_RECV,        FI_READ,
                                                                  FI_WRITE, FI_REMOTE_READ, FI_REMOTE_WRITE};

  Domain& domain_;
  runtime::Port* port_ = nullptr;
  const AddressVector* sources_ = nullptr;
  Side transmit_;
  Side receive_;
  bool has_counters_ = false;
  std::array<Use<Counter>, kCountedEvents.size()> counters_;
  std::optional<std::pair<link::PeerId, message::Status>> last_warning_;
};

}  // namespace spindrift::provider
