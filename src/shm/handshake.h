#pragma once

// First contact, over Unix sockets in the abstract namespace: they vanish with their process, and each
// network namespace has its own. Nothing here blocks.

#include <sys/types.h>

#include <optional>

#include "base/address.h"
#include "base/fork_guard.h"
#include "base/result.h"
#include "shm/layout.h"

namespace spindrift::shm {

Result<PrivateDescriptor> listen_at(const Locator& locator);

// No descriptor when nobody listens there, or another user does.
Result<PrivateDescriptor> dial(const Locator& locator);

// The process at the other end, or zero if it is outside our pid namespace. Nothing if it is another user's.
std::optional<pid_t> same_user_pid(int socket);

// Zero or an errno.
int send_hello(int socket, const Hello& hello, int file);

struct Greeting {
  enum class State : std::uint8_t { kReceived, kNotYet, kNoDescriptorFree, kInvalid };

  State state = State::kInvalid;
  Hello hello{};
  PrivateDescriptor file;
};

// The hello stays in the socket unless it is received.
Greeting receive_hello(int socket);

}  // namespace spindrift::shm
