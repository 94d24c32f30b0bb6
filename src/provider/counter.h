#pragma once

#include <rdma/fi_eq.h>

#include <cstdint>
#include <utility>

#include "provider/waitable.h"

namespace spindrift::provider {

// Looking at a counter drives every endpoint of its domain, since any of them may write to a bound region.
class Counter : public fid_cntr, public Waitable {
 public:
  using Handle = fid_cntr;

  static int open(Domain& owner, fi_cntr_attr* attributes, fid_cntr** opened, void* context);
  Counter(Domain& owner, fi_wait_obj kind, void* context);

  int control(int command, void* argument) { return control_signal(command, argument); }
  int try_wait();
  bool poll_for_news();

  // With the lock held.
  void count(bool succeeded) {
    ++(succeeded ? successes_ : errors_).value;
    notify();
  }

 private:
  struct Tally {
    std::uint64_t value = 0;
    std::uint64_t seen = 0;  // by the application
  };

  template <Tally Counter::*kTally>
  std::uint64_t read();
  template <Tally Counter::*kTally>
  int add(std::uint64_t amount);
  template <Tally Counter::*kTally>
  int set(std::uint64_t value);
  int wait(std::uint64_t threshold, int timeout_ms);
  bool take_news();

  Tally successes_;
  Tally errors_;
  std::pair<std::uint64_t, std::uint64_t> announced_;  // both values, at the last take_news()
};

}  // namespace spindrift::provider
