#include "wire/address_format.h"

#include <fmt/format.h>

#include "wire/packet.h"

namespace spindrift::wire {
namespace {

// Sets our addresses apart from other providers', which launchers may mix up.
constexpr std::uint8_t kAddressMark = 'S';
// Other options are ignored.
constexpr std::uint16_t kWantsChecksums = 1;
constexpr std::uint16_t kTakesDatagrams = 2;

}  // namespace

EncodedAddress encode_address(const Address& address) {
  EncodedAddress encoded{};
  ByteWriter writer(encoded);
  writer.write(kAddressMark);
  writer.write(kVersion);
  writer.write(address.max_packet_bytes);
  writer.write(address.host_hash);
  writer.write(address.incarnation);
  writer.write(address.key_fingerprint);
  writer.write(address.locators);
  writer.write(static_cast<std::uint16_t>((address.wants_checksums ? kWantsChecksums : 0) |
                                          (address.takes_datagrams ? kTakesDatagrams : 0)));
  assert(writer.written().size() == kAddressBytes);
  return encoded;
}

Result<Address> decode_address(ByteView bytes) {
  if (bytes.size() != kAddressBytes) {
    return fail(fmt::format("an address has {} bytes, not {}", kAddressBytes, bytes.size()));
  }
  ByteReader reader(bytes);
  if (reader.read<std::uint8_t>() != kAddressMark) return fail("not a Spindrift address");
  if (const auto version = reader.read<std::uint8_t>(); version != kVersion) {
    return fail(fmt::format("the peer speaks wire version {}, and this build speaks {}", version, kVersion));
  }
  Address address;
  address.max_packet_bytes = reader.read<std::uint16_t>();
  address.host_hash = reader.read<std::uint32_t>();
  address.incarnation = reader.read<std::uint64_t>();
  address.key_fingerprint = reader.read<std::uint16_t>();
  address.locators = reader.read<Locators>();
  const auto options = reader.read<std::uint16_t>();
  address.wants_checksums = (options & kWantsChecksums) != 0;
  address.takes_datagrams = (options & kTakesDatagrams) != 0;
  if (address.locators.size() == 0) return fail("the address names no host");
  if (address.max_packet_bytes < kMinPacketBytes) {
    return fail(fmt::format("the peer takes packets of {} bytes, and at least {} are needed",
                            address.max_packet_bytes, kMinPacketBytes));
  }
  return address;
}

}  // namespace spindrift::wire
