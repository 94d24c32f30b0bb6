#include "base/address.h"

#include <arpa/inet.h>
#include <fmt/format.h>

namespace spindrift {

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
