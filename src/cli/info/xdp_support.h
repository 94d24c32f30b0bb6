#pragma once

#include <cstdint>
#include <string_view>

namespace spindrift::cli::info {

enum class XdpSupport : std::uint8_t {
  kNone,     // the kernel has no AF_XDP
  kUnknown,  // generic at least; kernels before 6.3 do not tell what a driver can do
  kGeneric,
  kCopy,
  kZeroCopy,
};

// What the device offers as it is set up now. It needs no privilege, and attaches nothing.
XdpSupport xdp_support_of(unsigned interface_index);

std::string_view name_of(XdpSupport support);

}  // namespace spindrift::cli::info
