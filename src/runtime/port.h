#pragma once

#include "base/address.h"
#include "base/nanos.h"
#include "link/peer_directory.h"

namespace spindrift::runtime {

// What reliable endpoints and datagram endpoints have in common. The destructor takes the engine's lock;
// every other call needs it held.
class Port {
 public:
  virtual ~Port() = default;

  virtual const Address& address() const = 0;
  // Of the peer that a completion names, while that is being reported.
  virtual const Address& peer_address(link::PeerId peer) const = 0;

  // Receives, fires timers and sends. `caller_has_work`: completions already wait for the caller, or it was
  // just given some, so do only what cannot wait.
  virtual void poll(bool caller_has_work) = 0;

  // Closing will then not wait for anything to be delivered.
  virtual void give_up() {}
  // Zero when it is not known.
  virtual Nanos latest_base_rtt_ns() const { return 0; }
};

}  // namespace spindrift::runtime
