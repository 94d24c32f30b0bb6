#pragma once

#include <tsl/robin_set.h>

#include <vector>

#include "base/nanos.h"
#include "link/peer_directory.h"

namespace spindrift::runtime {

// Decides when a peer is forgotten, so that memory stays flat while peers come and go: once it has failed or
// was never met, the application no longer has its address, and no message of its waits to be received.
class Departures {
 public:
  class Layers {
   public:
    virtual bool is_listed(link::PeerId peer) = 0;  // in the application's address vector
    virtual bool may_be_alive(link::PeerId peer) = 0;
    // False when something still refers to it, and nothing has changed.
    virtual bool forget(link::PeerId peer) = 0;

   protected:
    ~Layers() = default;
  };

  explicit Departures(Layers& layers) : layers_(layers) {}

  void note_failure(link::PeerId peer) { fresh_.push_back(peer); }
  void note_removal(link::PeerId peer) {
    removed_.insert(peer);
    fresh_.push_back(peer);
  }

  // Only its death would free it, so that has to be noticed.
  bool awaits_death_of(link::PeerId peer);

  // Not from within a carrier's callback.
  void poll(Nanos now) {
    if (!fresh_.empty() || (!held_.empty() && now >= retry_at_)) review(now);
  }

 private:
  void review(Nanos now);

  Layers& layers_;
  std::vector<link::PeerId> fresh_;
  tsl::robin_set<link::PeerId> removed_;
  tsl::robin_set<link::PeerId> held_;  // by messages or receives
  Nanos retry_at_ = 0;
};

}  // namespace spindrift::runtime
