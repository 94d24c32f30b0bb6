#include "provider/counter.h"

#include <algorithm>

namespace spindrift::provider {

int Counter::open(Domain& owner, fi_cntr_attr* attributes, fid_cntr** opened, void* context) {
  const fi_cntr_attr defaults{.wait_obj = FI_WAIT_UNSPEC};
  const fi_cntr_attr& asked = attributes != nullptr ? *attributes : defaults;
  if (asked.events != FI_CNTR_EVENTS_COMP)
    return refuse(-FI_ENOSYS, "fi_cntr_open: only completions are counted");
  if (asked.flags != 0) return refuse(-FI_EBADFLAGS, "fi_cntr_open: unsupported flags");
  if (!WakeSignal::supports(asked.wait_obj)) return refuse(-FI_ENOSYS, "fi_cntr_open: unsupported wait_obj");
  return hand_out(std::make_unique<Counter>(owner, asked.wait_obj, context), opened);
}

Counter::Counter(Domain& owner, fi_wait_obj kind, void* context)
    : fid_cntr{.fid = make_fid<Counter>(FI_CLASS_CNTR, context)}, Waitable(owner, owner.ports(), kind) {
  static fi_ops_cntr calls = {.size = sizeof(fi_ops_cntr),
                              .read = entry<&Counter::read<&Counter::successes_>>,
                              .readerr = entry<&Counter::read<&Counter::errors_>>,
                              .add = entry<&Counter::add<&Counter::successes_>>,
                              .set = entry<&Counter::set<&Counter::successes_>>,
                              .wait = entry<&Counter::wait>,
                              .adderr = entry<&Counter::add<&Counter::errors_>>,
                              .seterr = entry<&Counter::set<&Counter::errors_>>};
  ops = &calls;
}

template <Counter::Tally Counter::*kTally>
std::uint64_t Counter::read() {
  const std::lock_guard lock(engine());
  Tally& tally = this->*kTally;
  drive(tally.value != tally.seen);
  return tally.seen = tally.value;
}

template <Counter::Tally Counter::*kTally>
int Counter::add(std::uint64_t amount) {
  const std::lock_guard lock(engine());
  (this->*kTally).value += amount;
  notify();
  return 0;
}

template <Counter::Tally Counter::*kTally>
int Counter::set(std::uint64_t value) {
  const std::lock_guard lock(engine());
  (this->*kTally).value = value;
  notify();
  return 0;
}

// An error that came before the call ends it too, unless the application has seen it: the progress thread may
// complete an operation at any time.
int Counter::wait(std::uint64_t threshold, int timeout_ms) {
  Lock lock(engine());
  const std::uint64_t known_errors = std::min(errors_.seen, errors_.value);
  await(lock, timeout_ms, [&] { return successes_.value >= threshold || errors_.value != known_errors; });
  successes_.seen = successes_.value;
  if (successes_.value >= threshold) return 0;
  errors_.seen = errors_.value;
  return errors_.value != known_errors ? -FI_EAVAIL : -FI_ETIMEDOUT;
}

int Counter::try_wait() {
  return prepare_to_sleep([&] { return take_news(); });
}

bool Counter::poll_for_news() {
  const std::lock_guard lock(engine());
  drive(false);
  return take_news();
}

// Each change is news once, so that a caller who reads only one of the two values can still sleep.
bool Counter::take_news() {
  const std::pair now(successes_.value, errors_.value);
  const bool unread = now != std::pair(successes_.seen, errors_.seen);
  return std::exchange(announced_, now) != now && unread;
}

}  // namespace spindrift::provider
