#pragma once

#include <sys/uio.h>

#include <list>
#include <span>

#include "cuda/gpu.h"
#include "staging/stage.h"

namespace spindrift::cuda {

// A stage for each context whose memory has been registered.
class Stages {
 public:
  explicit Stages(Notice notice) : notice_(notice) {}

  // For memory that the application says is CUDA's. Null if it is all the host's, which needs no stage.
  Result<staging::Stage*> prepare(const Driver& driver, std::span<const iovec> iovs);

 private:
  struct Entry {
    explicit Entry(std::unique_ptr<Gpu> opened) : gpu(*opened), stage(std::move(opened), {}) {}

    Gpu& gpu;
    staging::Stage stage;
  };

  Result<staging::Stage*> stage_of(const Driver& driver, const Allocation& allocation);

  Notice notice_;
  std::list<Entry> entries_;
};

}  // namespace spindrift::cuda
