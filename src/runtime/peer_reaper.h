#pragma once

#include <tsl/robin_map.h>
#include <tsl/robin_set.h>

#include <list>
#include <vector>

#include "base/nanos.h"
#include "link/peer_directory.h"

namespace spindrift::runtime {

// Decides when a peer is forgotten, so that memory stays flat while peers come and go: once it has failed or
// was never met, the application no longer has its address, and no message of its waits to be received.
class PeerReaper {
 public:
  class Layers {
   public:
    virtual bool is_listed(link::PeerId peer) = 0;  // in the application's address vector
    virtual bool may_be_alive(link::PeerId peer) = 0;
    virtual void end_receives_from(link::PeerId peer) = 0;
    // False when something still refers to it, and nothing has changed.
    virtual bool forget(link::PeerId peer) = 0;

   protected:
    ~Layers() = default;
  };

  explicit PeerReaper(Layers& layers) : layers_(layers) {}

  void note_failure(link::PeerId peer) { fresh_.push_back(peer); }
  void note_removal(link::PeerId peer) {
    removed_.insert(peer);
    fresh_.push_back(peer);
  }

  // Receives from a peer that closed in good order can still be cancelled, but must not wait for ever.
  void note_closing(link::PeerId peer, Nanos grace_ends_at);
  Nanos deadline() const { return graces_.empty() ? kNever : graces_.front().ends_at; }

  // Only its death would free it, so that has to be noticed.
  bool awaits_death_of(link::PeerId peer);

  // Not from within a carrier's callback.
  void poll(Nanos now) {
    if (now >= deadline()) end_graces(now);
    if (!fresh_.empty() || (!held_.empty() && now >= retry_at_)) review(now);
  }

 private:
  struct Grace {
    link::PeerId peer;
    Nanos ends_at;
  };

  void review(Nanos now);
  void end_graces(Nanos now);

  Layers& layers_;
  std::vector<link::PeerId> fresh_;
  tsl::robin_set<link::PeerId> removed_;
  tsl::robin_set<link::PeerId> held_;  // by messages or receives
  Nanos retry_at_ = 0;
  std::list<Grace> graces_;  // earliest first
  tsl::robin_map<link::PeerId, std::list<Grace>::iterator> grace_of_;
};

}  // namespace spindrift::runtime
