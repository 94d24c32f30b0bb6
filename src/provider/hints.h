#pragma once

#include <rdma/fabric.h>

#include "base/result.h"

namespace spindrift::provider {

// An application's fi_info, in which a missing part reads as zeros: no wish.
struct Hints {
  explicit Hints(const fi_info* given);

  fi_info info{};
  fi_tx_attr tx{};
  fi_rx_attr rx{};
  fi_ep_attr endpoint{};
  fi_domain_attr domain{};
  fi_fabric_attr fabric{};
};

// The error names every hint that cannot be met. Addresses and names are left to place().
Result<> check_hints(const Hints& hints);

}  // namespace spindrift::provider
