#pragma once

#include <pthread.h>

#include "nccl/log.h"

namespace spindrift::nccl {

// A mutex that can report a thread that locks it twice, where it would otherwise hang.
class Mutex {
 public:
  explicit Mutex(bool checked) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, checked ? PTHREAD_MUTEX_ERRORCHECK : PTHREAD_MUTEX_DEFAULT);
    pthread_mutex_init(&mutex_, &attributes);
    pthread_mutexattr_destroy(&attributes);
  }
  Mutex(const Mutex&) = delete;
  Mutex& operator=(const Mutex&) = delete;
  ~Mutex() { pthread_mutex_destroy(&mutex_); }

  void lock() {
    if (pthread_mutex_lock(&mutex_) == 0) return;
    throw PluginError(abi::Status::kInternalError,
                      "a thread took a lock that it holds (OFI_NCCL_ERRORCHECK_MUTEX)");
  }
  bool try_lock() { return pthread_mutex_trylock(&mutex_) == 0; }
  void unlock() { pthread_mutex_unlock(&mutex_); }

 private:
  pthread_mutex_t mutex_{};
};

}  // namespace spindrift::nccl
