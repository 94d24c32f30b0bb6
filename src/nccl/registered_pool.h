#pragma once

#include <array>
#include <memory>
#include <vector>

#include "nccl/domain.h"

namespace spindrift::nccl {

// Memory and the region that it lies in.
struct RegisteredBuffer {
  ByteSpan bytes;
  const Region* region = nullptr;

  explicit operator bool() const { return region != nullptr; }
};

// The plugin's own registered memory, in powers of two. Reused newest first, so that it is still in cache.
class RegisteredPool {
 public:
  explicit RegisteredPool(std::shared_ptr<Domain> domain) : domain_(std::move(domain)) {}

  // Aligned to 128 bytes.
  RegisteredBuffer acquire(std::size_t bytes);
  // Empties the buffer, which may be empty already. One that is never released ends with the pool.
  void release(RegisteredBuffer& buffer);

 private:
  struct Unmap {
    std::size_t bytes;
    void operator()(std::byte* start) const;
  };
  struct Slab {
    std::unique_ptr<std::byte, Unmap> memory;
    std::unique_ptr<Region> region;
  };

  void grow(int size_class);

  std::shared_ptr<Domain> domain_;
  std::vector<Slab> slabs_;
  std::array<std::vector<RegisteredBuffer>, 33> free_;  // by the logarithm of their size
};

}  // namespace spindrift::nccl
