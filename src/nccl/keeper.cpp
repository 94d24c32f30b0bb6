#include "nccl/keeper.h"

#include <pthread.h>

#include <algorithm>

#include "base/signals_blocked.h"

namespace spindrift::nccl {

Keeper::Keeper() {
  const AllSignalsBlocked blocked;
  thread_ = std::thread(&Keeper::run, this);
}

void Keeper::add(Charge& charge) {
  const std::lock_guard lock(charges_mutex_);
  charges_.push_back(&charge);
  wake();
}

void Keeper::remove(Charge& charge) {
  const std::lock_guard lock(charges_mutex_);
  std::erase(charges_, &charge);
}

void Keeper::wake() {
  const std::lock_guard lock(sleep_mutex_);
  woken_ = true;
  alarm_.notify_one();
}

void Keeper::stop() {
  {
    const std::lock_guard lock(sleep_mutex_);
    stopping_ = true;
    alarm_.notify_one();
  }
  if (thread_.joinable()) thread_.join();
  const std::lock_guard lock(charges_mutex_);
  for (Charge* charge : charges_) charge->stop_threads();
}

void Keeper::run() {
  pthread_setname_np(pthread_self(), "spindrift-nccl");
  for (;;) {
    Nanos pause_ns = kSecond;
    {
      const std::lock_guard lock(charges_mutex_);
      for (Charge* charge : charges_) pause_ns = std::min(pause_ns, charge->tend());
    }
    std::unique_lock lock(sleep_mutex_);
    alarm_.wait_for(lock, std::chrono::nanoseconds(pause_ns), [&] { return woken_ || stopping_; });
    if (stopping_) return;
    woken_ = false;
  }
}

}  // namespace spindrift::nccl
