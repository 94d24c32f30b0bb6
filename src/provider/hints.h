#pragma once

#include <rdma/fabric.h>

#include <cstdint>

#include "base/result.h"

namespace spindrift::provider {

// An application's fi_info, in which a missing part reads as zeros: no wish.
struct Hints {
  explicit Hints(const fi_info* given);

  std::uint64_t all_caps() const { return info.caps | tx.caps | rx.caps | domain.caps; }
  bool wants_device_memory() const { return (all_caps() & FI_HMEM) != 0; }
  std::uint32_t tclass() const { return tx.tclass != FI_TC_UNSPEC ? tx.tclass : domain.tclass; }

  fi_info info{};
  fi_tx_attr tx{};
  fi_rx_attr rx{};
  fi_ep_attr endpoint{};
  fi_domain_attr domain{};
  fi_fabric_attr fabric{};
  bool is_from_aws_ofi_nccl = false;
};

// The error names every hint that this type of endpoint cannot meet. Addresses and names are left to place(),
// and the size of a datagram depends on them.
Result<> check_hints(const Hints& hints, fi_ep_type type);

}  // namespace spindrift::provider
