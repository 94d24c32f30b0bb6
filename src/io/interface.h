#pragma once

#include <cstdint>
#include <string>

#include "base/address.h"

namespace spindrift::io {

// A network interface, with the one address of it that we would use.
struct Interface {
  std::string name;
  unsigned index = 0;
  Locator locator;  // its port is zero
  std::uint32_t mtu = 0;
  bool loopback = false;
};

}  // namespace spindrift::io
