#include "nccl/registered_pool.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>

namespace spindrift::nccl {
namespace {

int size_class_of(std::size_t bytes) {
  return static_cast<int>(std::bit_width(std::max<std::size_t>(bytes, 128) - 1));
}

}  // namespace

void RegisteredPool::Unmap::operator()(std::byte* start) const { munmap(start, bytes); }

RegisteredBuffer RegisteredPool::acquire(std::size_t bytes) {
  const int size_class = size_class_of(bytes);
  if (free_[size_class].empty()) grow(size_class);
  const RegisteredBuffer buffer = free_[size_class].back();
  free_[size_class].pop_back();
  return {{buffer.bytes.data(), bytes}, buffer.region};
}

void RegisteredPool::release(RegisteredBuffer& buffer) {
  if (buffer) free_[size_class_of(buffer.bytes.size())].push_back(buffer);
  buffer = {};
}

// Pages that no message has touched cost nothing, so slabs are generous: each takes a registration key.
void RegisteredPool::grow(int size_class) {
  const std::size_t bytes = std::size_t{1} << size_class;
  const std::size_t slab_bytes = std::max(bytes, std::min(1024 * bytes, 8 * kMiB));
  void* mapped = mmap(nullptr, slab_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED)
    throw PluginError(abi::Status::kSystemError, "cannot map {} bytes of buffers", slab_bytes);
  Slab slab{.memory = {static_cast<std::byte*>(mapped), Unmap{slab_bytes}}};
  madvise(mapped, slab_bytes, MADV_DONTFORK);  // or each fork would make us copy every page again
  const ByteSpan memory(slab.memory.get(), slab_bytes);
  slab.region = std::make_unique<Region>(domain_, memory);
  const Region* region = slabs_.emplace_back(std::move(slab)).region.get();
  for (std::size_t end = slab_bytes; end > 0; end -= bytes)
    free_[size_class].push_back({memory.subspan(end - bytes, bytes), region});
}

}  // namespace spindrift::nccl
