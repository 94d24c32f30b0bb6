#pragma once

#include <vector>

#include "io/interface.h"

namespace spindrift::io {

// Of the calling thread's main routing table, less those that reject.
struct Route {
  std::string interface;
  Locator network;
  bool is_default = false;
};

std::vector<Route> list_routes();

// What the kernel would do with a packet along a route. Asking sends none.
struct Departure {
  Locator source;
  std::uint32_t mtu = 0;
};

std::optional<Departure> departure_by(const Route& route);

// The rows of one of the kernel's network tables. A missing table has none.
std::vector<std::string> table_rows(const char* table);

}  // namespace spindrift::io
