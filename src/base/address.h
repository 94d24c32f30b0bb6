#pragma once

#include <array>
#include <cstdint>
#include <string>

namespace spindrift {

// Where an endpoint receives on one rail.
struct Locator {
  enum class Type : std::uint8_t { kNone = 0, kIpv4 = 1, kIpv6 = 2, kMac = 3 };

  Type type = Type::kNone;
  std::uint16_t port = 0;
  std::array<std::uint8_t, 16> host{};  // in network order, from the first byte; the rest is zero

  bool operator==(const Locator&) const = default;
};

// What the launcher hands from one endpoint to the others.
struct Address {
  std::uint64_t incarnation = 0;       // random: tells this life of the port from any other. Never logged.
  std::uint32_t host_hash = 0;         // equal for endpoints in one network namespace of one host
  std::uint16_t key_fingerprint = 0;   // zero without a key
  std::uint16_t max_packet_bytes = 0;  // the largest UDP payload that its interface takes
  std::array<Locator, 2> locators{};

  bool operator==(const Address&) const = default;
};

// "10.0.0.1:4791" or "[fd00::1]:4791".
std::string to_string(const Locator& locator);

}  // namespace spindrift
