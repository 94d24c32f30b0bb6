#pragma once

#include <cstdint>
#include <string_view>

namespace spindrift::cli::info {

enum class XdpMode : std::uint8_t {
  kNone,     // the kernel has no AF_XDP
  kUnknown,  // generic at least; kernels before 6.3 do not tell what a driver can do
  kGeneric,
  kDriver,
  kZeroCopy,
};

// What the device offers as it is set up now. It needs no privilege, and attaches nothing.
XdpMode best_xdp_mode(unsigned interface_index);

std::string_view name_of(XdpMode mode);

}  // namespace spindrift::cli::info
