#pragma once

#include <vector>

#include "io/interface.h"

namespace spindrift::io {

// Of the calling thread's main routing table, less those that reject.
struct KernelRoute {
  std::string interface;
  Locator network;
  bool is_default = false;
};

std::vector<KernelRoute> list_routes();

// What the kernel would do with a packet along a route. Asking sends none.
struct Egress {
  Locator source;
  std::uint32_t mtu = 0;
};

std::optional<Egress> egress_of(const KernelRoute& route);

// The rows of one of the kernel's network tables. A missing table has none.
std::vector<std::string> table_rows(const char* table);

}  // namespace spindrift::io
