#pragma once

#include <rdma/fi_domain.h>
#include <tsl/robin_set.h>

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "base/bytes.h"
#include "nccl/mutex.h"
#include "nccl/setup.h"
#include "nccl/wire.h"

namespace spindrift::nccl {

struct CloseObject {
  template <typename Object>
  void operator()(Object* object) const {
    fi_close(&object->fid);
  }
};
template <typename Object>
using Opened = std::unique_ptr<Object, CloseObject>;

class Domain;

// Memory that is registered on every rail and lane of a domain.
class Region {
 public:
  Region(std::shared_ptr<Domain> domain, ByteSpan bytes);
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  ~Region();

  bool covers(const Domain& domain, ByteView bytes) const;
  void* descriptor(std::size_t rail) const { return fi_mr_desc(registrations_[rail].get()); }
  // How a peer writes to this byte.
  ReceiveOffer::Target target(std::size_t rail, const std::byte* at) const;

 private:
  void release();

  std::shared_ptr<Domain> domain_;
  ByteSpan bytes_;
  std::optional<std::uint64_t> own_key_;  // unless the provider chooses keys
  std::vector<Opened<fid_mr>> registrations_;
};

// What one call of regMr returns. The cache may give several of them the same region.
struct Registration {
  std::shared_ptr<const Region> region;  // null for no bytes
  std::size_t bytes = 0;
};

// A libfabric domain for each rail and lane of a device, and the memory that is registered there.
// Thread-safe.
class Domain : public std::enable_shared_from_this<Domain> {
 public:
  Domain(std::shared_ptr<const Setup> setup, Device device);
  Domain(const Domain&) = delete;
  Domain& operator=(const Domain&) = delete;
  ~Domain();

  const Setup& setup() const { return *setup_; }
  const Device& device() const { return device_; }
  fid_fabric* fabric(std::size_t index) const { return rails_[index].fabric.get(); }
  fid_domain* rail(std::size_t index) const { return rails_[index].domain.get(); }
  bool has_mode(int mr_mode) const { return (device_.rails.front()->domain_attr->mr_mode & mr_mode) != 0; }

  // The application's memory, through the cache. A region lasts only as long as its registrations, so the
  // cache never outlives a mapping.
  Registration register_memory(ByteSpan bytes);

 private:
  friend class Region;

  struct RailDomain {
    Opened<fid_fabric> fabric;
    Opened<fid_domain> domain;
  };

  std::uint64_t take_key();
  void return_key(std::uint64_t key);

  std::shared_ptr<const Setup> setup_;
  const Device device_;
  std::vector<RailDomain> rails_;

  Mutex cache_mutex_;
  std::map<const std::byte*, std::weak_ptr<const Region>> cache_;  // by first byte
  std::size_t sweep_at_entries_ = 0;
  std::uint64_t registrations_ = 0;
  std::uint64_t cache_hits_ = 0;

  std::mutex key_mutex_;
  tsl::robin_set<std::uint64_t> keys_;
  std::uint64_t next_key_ = -4ULL;
};

}  // namespace spindrift::nccl
