#include "base/address.h"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <bit>

namespace spindrift {

std::size_t Locators::host_bytes(Locator::Type type) {
  if (type == Locator::Type::kIpv4) return 4;
  if (type == Locator::Type::kIpv6) return 16;
  return type == Locator::Type::kMac ? 6 : 0;
}

bool Locators::add(const Locator& locator) {
  if (count_ > 0 && (locator.type != type_ || locator.port != port_)) return false;
  if (count_ >= capacity(locator.type)) return false;
  type_ = locator.type;
  port_ = locator.port;
  std::copy_n(locator.host.begin(), host_bytes(type_), &hosts_[count_++ * host_bytes(type_)]);
  return true;
}

Locator Locators::operator[](std::size_t index) const {
  if (index >= size()) return {};
  Locator locator{.type = type_, .port = port_};
  std::copy_n(&hosts_[index * host_bytes(type_)], host_bytes(type_), locator.host.begin());
  return locator;
}

unsigned common_prefix_bits(const Locator& one, const Locator& other) {
  unsigned bits = 0;
  for (std::size_t index = 0; index < one.host.size() && bits == 8 * index; ++index) {
    bits += std::countl_zero(static_cast<std::uint8_t>(one.host[index] ^ other.host[index]));
  }
  return bits;
}

std::string to_string(const Locator& locator) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  switch (locator.type) {
    case Locator::Type::kIpv4:
      return fmt::format("{}:{}", inet_ntop(AF_INET, locator.host.data(), text.data(), text.size()),
                         locator.port);
    case Locator::Type::kIpv6:
      return fmt::format("[{}]:{}", inet_ntop(AF_INET6, locator.host.data(), text.data(), text.size()),
                         locator.port);
    case Locator::Type::kMac:
      return fmt::format("[{:02x}]:{}", fmt::join(locator.host.begin(), locator.host.begin() + 6, ":"),
                         locator.port);
    case Locator::Type::kNone:
      break;
  }
  return "nowhere";
}

}  // namespace spindrift
