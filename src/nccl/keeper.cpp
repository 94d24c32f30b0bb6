#include "nccl/keeper.h"

#include <pthread.h>

#include <algorithm>
#include <csignal>

namespace spindrift::nccl {

Keeper::Keeper() {
  // The thread inherits the mask, so the application's signals never land on it.
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const auto restore = [](sigset_t* mask) { pthread_sigmask(SIG_SETMASK, mask, nullptr); };
  const std::unique_ptr<sigset_t, decltype(restore)> restorer(&before);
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
