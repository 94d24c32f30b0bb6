#pragma once

#include <memory>

#include "io/interface.h"
#include "message/messenger.h"
#include "runtime/engine.h"
#include "runtime/settings.h"

namespace spindrift::runtime {

// One receiving port with its carriers and its message layer.
// open() and the destructor take the engine's lock; every other call needs it held.
class Endpoint {
 public:
  // On the interface's address, and on its locator's port unless that is zero.
  static Result<std::unique_ptr<Endpoint>> open(Engine& engine, const Settings& settings,
                                                const io::Interface& interface, message::RegionTable& regions,
                                                message::CompletionSink& completions);

  // Lingers to deliver what was reported complete, then writes the counters. It reports no more completions.
  ~Endpoint();

  const Address& address() const;
  const Address& peer_address(link::PeerId peer) const;

  // Fails for an address that this endpoint cannot reach.
  Result<link::PeerId> add_peer(const Address& address);

  message::Messenger& messenger();

  // After posting to the messenger: sends what should leave now.
  void flush();

  // Receives, fires timers and sends. `caller_has_work`: completions already wait for the caller, or it was
  // just given some, so do only what cannot wait.
  void poll(bool caller_has_work);
};

}  // namespace spindrift::runtime
