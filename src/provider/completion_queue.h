#pragma once

#include <rdma/fi_eq.h>

#include <array>

#include "base/ring.h"
#include "provider/attributes.h"
#include "provider/failure.h"
#include "provider/waitable.h"

namespace spindrift::provider {

// Successes and failures, in the order of their completion. Its size only says when posts are turned away:
// it grows to hold whatever was already under way.
class CompletionQueue : public fid_cq, public Waitable {
 public:
  using Handle = fid_cq;

  static int open(Domain& owner, fi_cq_attr* attributes, fid_cq** opened, void* context);
  CompletionQueue(Domain& owner, const fi_cq_attr& attributes, void* context);

  int control(int command, void* argument) { return control_signal(command, argument); }
  int try_wait();
  bool poll_for_news();

  // These need the lock held.
  Ports& ports() { return bound_ports_; }
  bool full() const { return entries_.size() >= capacity_; }
  // Of the entries that peers have paid credit for. A ring that doubles holds the old slots and the new at
  // once.
  std::size_t unread_bytes() const { return 3 * paid_entries_ * sizeof(Entry); }
  // `fill` writes the fields in place: a copy would stall on the narrower stores that had just made it.
  template <typename Fill>
  void push(fi_addr_t source, bool paid, const Fill& fill) {
    Entry& entry = entries_.push_back({});
    fill(entry.fields);
    entry.source = source;
    entry.paid = paid;
    paid_entries_ += paid ? 1 : 0;
    notify();
  }
  void push_failure(const fi_cq_tagged_entry& fields, const ErrorDetails& failure);

 private:
  struct Entry {
    fi_cq_tagged_entry fields;  // every other format is a prefix of it
    fi_addr_t source = FI_ADDR_NOTAVAIL;
    bool failed = false;  // the rest is first in failures_
    bool paid = false;
  };

  template <typename Format>
  static fi_ops_cq* ops_for();
  template <typename Format>
  ssize_t read(void* buffer, std::size_t count);
  template <typename Format>
  ssize_t read_from(void* buffer, std::size_t count, fi_addr_t* sources);
  template <typename Format>
  ssize_t wait_and_read(void* buffer, std::size_t count, const void* condition, int timeout_ms);
  template <typename Format>
  ssize_t wait_and_read_from(void* buffer, std::size_t count, fi_addr_t* sources, const void* condition,
                             int timeout_ms);
  template <typename Format>
  ssize_t take(void* buffer, std::size_t count, fi_addr_t* sources);
  ssize_t read_failure(fi_cq_err_entry* error, std::uint64_t flags);
  void give_error_data(const ErrorDetails& failure, fi_cq_err_entry& error);
  [[gnu::noinline]] void consider_yielding(Lock& lock);
  int interrupt();

  Ports bound_ports_;
  Ring<Entry> entries_;
  std::size_t paid_entries_ = 0;
  std::size_t capacity_;
  bool gave_entries_ = false;       // in the last read
  bool interrupt_pending_ = false;  // fi_cq_signal() ends every wait under way, or else the next one
  runtime::poll_policy::Yielding yielding_;
  std::uint64_t interrupts_ = 0;
  Ring<ErrorDetails> failures_;
  std::array<char, kMaxErrorBytes> failure_text_{};  // of the last one that was read
};

}  // namespace spindrift::provider
