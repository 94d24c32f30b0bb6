#pragma once

#include <algorithm>
#include <mutex>

#include "io/clock.h"
#include "provider/domain.h"
#include "provider/wake_signal.h"

namespace spindrift::provider {

// What completion queues and counters share: looking at one drives endpoints, and a thread can sleep on one.
class Waitable : public Resource {
 public:
  const Domain& domain() const { return *domain_; }

 protected:
  using Lock = std::unique_lock<runtime::Engine>;

  Waitable(Domain& domain, const Ports& ports, fi_wait_obj kind)
      : domain_(domain), engine_(domain.engine()), ports_(ports), signal_(kind) {}
  ~Waitable() {
    if (!slept_on_) return;
    const std::lock_guard lock(engine_);
    engine_.sleepers().note_wake_up(this);
  }

  runtime::Engine& engine() { return engine_; }

  void notify() {
    if (slept_on_) [[unlikely]] {
      slept_on_ = false;
      engine_.sleepers().note_wake_up(this);
    }
    signal_.notify();
  }

  void drive(bool caller_has_work) {
    for (runtime::Port* port : ports_) port->poll(caller_has_work);
  }

  // Returns when done() holds, at the timeout, or when a signal handler has run.
  template <typename Done>
  void await(Lock& lock, int timeout_ms, const Done& done) {
    drive(done());
    if (done()) return;
    const Nanos until_ns = WakeSignal::deadline_ns(timeout_ms);
    const Nanos spin_until_ns = std::min(until_ns, io::now() + runtime::poll_policy::kSpinBeforeSleepNs);
    while (!done() && io::now() < spin_until_ns) {
      lock.unlock();
      lock.lock();
      drive(false);
    }
    if (timeout_ms == 0) return;
    while (!done()) {
      engine_.hand_over();
      engine_.sleepers().note_sleep_inside(1);
      const bool woken = signal_.sleep(lock, until_ns);
      engine_.sleepers().note_sleep_inside(-1);
      if (!woken) return;
    }
  }

  // fi_trywait(): zero when the caller may sleep on the descriptor.
  template <typename Ready>
  int prepare_to_sleep(const Ready& ready) {
    const std::lock_guard lock(engine_);
    if (!signal_.has_wait_object()) return -FI_EINVAL;
    if (ready()) return -FI_EAGAIN;
    drive(false);
    if (ready()) return -FI_EAGAIN;
    signal_.rearm();
    slept_on_ = true;
    engine_.sleepers().note_sleep_on(this);
    engine_.hand_over();
    return 0;
  }

  int control_signal(int command, void* argument) {
    const std::lock_guard lock(engine_);
    return signal_.control(command, argument);
  }

 private:
  Use<Domain> domain_;
  runtime::Engine& engine_;
  const Ports& ports_;
  WakeSignal signal_;
  bool slept_on_ = false;  // through its descriptor
};

}  // namespace spindrift::provider
