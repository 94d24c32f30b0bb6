#pragma once

#include <rdma/fi_domain.h>

#include "provider/counter.h"
#include "provider/domain.h"

namespace spindrift::provider {

// Registering pins nothing: it lets peers name the memory, and tells us where device memory is.
class MemoryRegion : public fid_mr, public Resource {
 public:
  using Handle = fid_mr;

  static int open(Domain& owner, const fi_mr_attr* attributes, std::uint64_t flags, fid_mr** opened);
  static int open_vector(Domain& owner, const iovec* iovs, std::size_t count, std::uint64_t access,
                         std::uint64_t offset, std::uint64_t wanted_key, std::uint64_t flags, fid_mr** opened,
                         void* context);
  static int open_buffer(Domain& owner, const void* buffer, std::size_t size, std::uint64_t access,
                         std::uint64_t offset, std::uint64_t wanted_key, std::uint64_t flags, fid_mr** opened,
                         void* context);
  MemoryRegion(Domain& owner, void* context);
  ~MemoryRegion();

  int bind(struct fid& other, std::uint64_t flags);
  int control(int command, void* argument);

  static const MemoryRegion* of(const void* descriptor) {
    return descriptor == nullptr ? nullptr : static_cast<const Descriptor*>(descriptor)->region;
  }

  // Null for host memory.
  staging::Stage* stage() const { return stage_; }
  // For device memory, where a stray pointer would fail the whole device.
  bool holds(const iovec& buffer) const;

 private:
  // It also reads as an array that holds it, since Open MPI's MPI_Mrecv passes the one for the other.
  struct Descriptor {
    const void* itself;
    const MemoryRegion* region;
  };

  int prepare_device_memory(const fi_mr_attr& attributes);
  bool publish(const fi_mr_attr& attributes);

  Descriptor descriptor_{&descriptor_, this};
  bool published_ = false;
  Use<Domain> domain_;
  Use<Counter> counter_;
  staging::Stage* stage_ = nullptr;
  std::vector<iovec> device_iovs_;
};

}  // namespace spindrift::provider
