#pragma once

#include <memory>

#include "base/result.h"

namespace spindrift::runtime {

// The lock and the helper thread that the endpoints of one domain share. Callers drive their endpoints
// inline; the helper sleeps while they do, and takes over when they fall silent.
class Engine {
 public:
  // The thread starts with the first endpoint.
  static Result<std::unique_ptr<Engine>> create();
  ~Engine();

  // Guards every endpoint of this engine, and all that their completion sinks touch.
  void lock();
  void unlock();

  // With the lock held: the caller is about to sleep, so the helper takes over now.
  void hand_over();
};

}  // namespace spindrift::runtime
