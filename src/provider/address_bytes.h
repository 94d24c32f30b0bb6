#pragma once

// Addresses as the application holds them.

#include <algorithm>
#include <cstddef>

#include "wire/address_format.h"
#include "wire/packet.h"

namespace spindrift::provider {

// An address that names a host and port, but no endpoint: its incarnation is zero.
inline wire::EncodedAddress encode_location(const Locator& locator) {
  return wire::encode_address({.max_packet_bytes = wire::kMinPacketBytes, .locators = {locator}});
}

inline Result<Address> decode_address(const void* bytes, std::size_t size) {
  return wire::decode_address({static_cast<const std::byte*>(bytes), size});
}

// Copies as much as fits, and sets `size` to what all of it takes. False when it did not fit.
inline bool give_address(const Address& address, void* buffer, std::size_t& size) {
  const wire::EncodedAddress encoded = wire::encode_address(address);
  const std::size_t copied = buffer == nullptr ? 0 : std::min(size, encoded.size());
  std::copy_n(encoded.begin(), copied, static_cast<std::byte*>(buffer));
  size = encoded.size();
  return copied == size;
}

}  // namespace spindrift::provider
