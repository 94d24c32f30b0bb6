#pragma once

#include <array>

#include "base/address.h"
#include "base/bytes.h"
#include "base/result.h"

namespace spindrift::wire {

inline constexpr std::uint8_t kVersion = 2;
inline constexpr std::size_t kAddressBytes = 56;

using EncodedAddress = std::array<std::byte, kAddressBytes>;

EncodedAddress encode_address(const Address& address);

// The error says what is wrong: the length, the version or a field.
Result<Address> decode_address(ByteView bytes);

}  // namespace spindrift::wire
