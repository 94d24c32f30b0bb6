#pragma once

#include <rdma/fi_domain.h>
#include <tsl/robin_map.h>

#include <atomic>
#include <memory>
#include <vector>

#include "cuda/stages.h"
#include "io/interface.h"
#include "message/region_table.h"
#include "provider/attributes.h"
#include "provider/fabric.h"
#include "provider/hints.h"
#include "runtime/engine.h"
#include "runtime/port.h"
#include "runtime/settings.h"

namespace spindrift::provider {

class Counter;

// The enabled endpoints that a call drives.
using Ports = std::vector<runtime::Port*>;

// One interface, or a bond of several. Its engine's lock guards all of its objects, whatever threading level
// was asked for.
class Domain : public fid_domain, public Resource {
 public:
  using Handle = fid_domain;

  static int open(Fabric& fabric, fi_info* info, fid_domain** opened, void* context);
  Domain(Fabric& fabric, std::unique_ptr<runtime::Engine> engine, runtime::Settings settings,
         std::vector<io::Interface> interfaces, const Hints& hints, void* context);

  int bind(struct fid& other, std::uint64_t flags);

  runtime::Engine& engine() { return *engine_; }
  std::uint32_t api_version() const { return fabric_->api_version; }
  const runtime::Settings& settings() const { return settings_; }
  const std::vector<io::Interface>& interfaces() const { return interfaces_; }
  bool chooses_keys() const { return mr_mode_ == kBasicMrMode || (mr_mode_ & FI_MR_PROV_KEY) != 0; }
  bool uses_virtual_addresses() const {
    return mr_mode_ == kBasicMrMode || (mr_mode_ & FI_MR_VIRT_ADDR) != 0;
  }
  std::uint32_t tclass() const { return tclass_; }

  // When it, or any endpoint of it, was opened with FI_HMEM. Open MPI opens one domain for several offers.
  void allow_device_memory() { allows_device_memory_ = true; }
  bool allows_device_memory() const { return allows_device_memory_.load(std::memory_order_relaxed); }

  // With the lock held.
  cuda::Stages& cuda_stages() { return cuda_stages_; }
  Ports& ports() { return ports_; }
  message::RegionTable& regions() { return regions_; }
  tsl::robin_map<std::uint64_t, Counter*>& region_counters() { return region_counters_; }  // by key
  std::uint64_t fresh_key() { return ++last_key_; }

 private:
  Use<Fabric> fabric_;
  std::unique_ptr<runtime::Engine> engine_;
  runtime::Settings settings_;
  std::vector<io::Interface> interfaces_;
  int mr_mode_;
  std::uint32_t tclass_;
  std::atomic<bool> allows_device_memory_;
  cuda::Stages cuda_stages_{runtime::warn};
  Ports ports_;
  message::RegionTable regions_;
  tsl::robin_map<std::uint64_t, Counter*> region_counters_;
  std::uint64_t last_key_ = 0;
};

}  // namespace spindrift::provider
