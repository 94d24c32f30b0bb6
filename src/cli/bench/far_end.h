#pragma once

#include "cli/bench/plan.h"
#include "cli/cluster/remote.h"

namespace spindrift::cli::bench {

// A listener that we start on the other host. Its token comes over its standard output, so only we know it.
class FarEnd {
 public:
  // Throws a BenchError if it does not start.
  FarEnd(const Plan& plan, const std::string& ssh);

  const Listening& listening() const { return listening_; }

 private:
  Remote remote_;
  Listening listening_;
};

// What a FarEnd runs there. It ends after one run, or when its starter has gone.
void serve_as_far_end(const Plan& plan);

}  // namespace spindrift::cli::bench
