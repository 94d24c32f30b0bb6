#pragma once

#include <sys/types.h>

#include "cli/bench/control_channel.h"
#include "cli/bench/sockets.h"

namespace spindrift::cli::bench {

// A child process that works one provider's endpoint, as a channel tells it to. A provider that hangs or
// crashes takes only this process along, and it never outlives its parent.
class Agent {
 public:
  enum class Role : std::uint8_t { kInitiator, kResponder };

  struct Duty {
    Role role = Role::kResponder;
    Hosts hosts;
    bool on_loopback = false;  // both are ours: whatever the settings say, and on different cores
  };

  Agent(ControlChannel channel, const Duty& duty);
  Agent(const Agent&) = delete;
  Agent& operator=(const Agent&) = delete;
  // Gives it a moment to close its endpoint.
  ~Agent();

  // False if it still runs then.
  bool wait_until(Nanos deadline);
  // "crashed (Segmentation fault)"; empty unless it has ended so.
  std::string crash() const;

 private:
  pid_t pid_;
  std::optional<int> status_;
  FileDescriptor lifeline_;  // hangs up when it ends
};

}  // namespace spindrift::cli::bench
