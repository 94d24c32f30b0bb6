#pragma once

#include <cstddef>
#include <memory_resource>

#include "base/bytes.h"

namespace spindrift::message {

// Peers need not agree on any of these.
struct Config {
  std::size_t eager_bytes = 64 * kKiB;        // messages up to this size never wait for their receive
  std::size_t unexpected_bytes = 128 * kMiB;  // budget for all that waits for the application
  std::pmr::memory_resource* memory = std::pmr::new_delete_resource();  // for buffer pools
  std::size_t held_bytes = 32 * kMiB;  // budget for copies of small operations that cannot leave yet
};

}  // namespace spindrift::message
