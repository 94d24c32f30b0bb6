#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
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

// An endpoint's locators, one for each rail, best first. They share a type and a port, so that eight IPv4 or
// two IPv6 hosts fit in an address. The members are the wire layout.
class Locators {
 public:
  static constexpr std::size_t kMost = 8;

  Locators() = default;
  Locators(std::initializer_list<Locator> locators) {
    for (const Locator& locator : locators) add(locator);
  }

  static std::size_t capacity(Locator::Type type) {
    return host_bytes(type) == 0 ? 0 : sizeof(hosts_) / host_bytes(type);
  }

  // False when it does not fit with the others.
  bool add(const Locator& locator);

  Locator::Type type() const { return type_; }
  std::size_t size() const { return std::min<std::size_t>(count_, capacity(type_)); }
  // Of no type past the end.
  Locator operator[](std::size_t index) const;

  bool operator==(const Locators&) const = default;

 private:
  static std::size_t host_bytes(Locator::Type type);

  Locator::Type type_ = Locator::Type::kNone;
  std::uint8_t count_ = 0;
  std::uint16_t port_ = 0;
  std::array<std::uint8_t, 32> hosts_{};
};

// What the launcher hands from one endpoint to the others.
struct Address {
  std::uint64_t incarnation = 0;       // random: tells this life of the port from any other. Never logged.
  std::uint32_t host_hash = 0;         // equal for endpoints in one network namespace of one host
  std::uint16_t key_fingerprint = 0;   // zero without a key
  std::uint16_t max_packet_bytes = 0;  // the largest UDP payload that its interfaces take
  Locators locators;
  bool wants_checksums = false;
  bool takes_datagrams = false;  // and nothing else

  bool operator==(const Address&) const = default;
};

// "10.0.0.1:4791" or "[fd00::1]:4791".
std::string to_string(const Locator& locator);

// How many leading bits two hosts have in common.
unsigned common_prefix_bits(const Locator& one, const Locator& other);

}  // namespace spindrift
