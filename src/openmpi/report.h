#pragma once

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <string_view>

namespace spindrift::openmpi {

// Says so, with this host's name.
inline void report(std::string_view trouble) {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  std::fputs(fmt::format("spindrift: on {}: {}\n", host.data(), trouble).c_str(), stderr);
}

}  // namespace spindrift::openmpi
