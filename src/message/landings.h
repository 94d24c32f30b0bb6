#pragma once

#include <deque>
#include <functional>
#include <vector>

#include "link/payload.h"
#include "staging/stage.h"

namespace spindrift::message {

// Operations that have all their bytes, and wait for them to reach device memory.
class Landings {
 public:
  using Then = std::function<void(bool intact)>;

  // Before anything is written through it.
  void use(staging::Stage& stage);

  // `then` is called from a later poll().
  void await(staging::Stage& stage, const link::Payload& destination, Then then);
  bool empty() const { return waiting_.empty(); }
  void poll();

  // One stage's copies end in order, so what comes next through it need not wait. No operation is told.
  void wait_for_all_but(const staging::Stage* spared);

  // Afterwards nothing that was written is still on its way. No operation is told.
  void settle();

 private:
  struct Waiting {
    staging::Stage* stage;
    staging::Uploader::Ticket ticket;
    Then then;
  };

  std::vector<staging::Stage*> stages_;
  std::deque<Waiting> waiting_;
};

}  // namespace spindrift::message
