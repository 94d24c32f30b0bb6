#pragma once

#include <tsl/robin_map.h>

#include <optional>

#include "base/nanos.h"
#include "io/interface.h"
#include "io/xdp/device.h"
#include "io/xdp/netlink.h"

namespace spindrift::io::xdp {

// The MAC address to which one interface sends the packets for each host, from the kernel's routes and
// neighbours. ARP and neighbour discovery stay the kernel's work.
class NextHops {
 public:
  // `pinned`: the interface is used even where the routing table prefers another on its subnet.
  static Result<NextHops> open(const Interface& interface, bool pinned);

  // Nothing when this packet has to go through the kernel: the host is this one or lies behind another
  // interface, or the neighbour is unknown or due to be confirmed. That packet makes the kernel ask for it.
  std::optional<Mac> find(const Locator& destination, Nanos now);

  // Reads the kernel's news, at most once in a millisecond. True when an interface has changed.
  bool follow_changes(Nanos now) { return now >= news_due_at_ && read_news(now); }

 private:
  struct Neighbour {
    std::optional<Mac> mac;
    Nanos expires_at = 0;
  };

  struct HostHash {
    std::size_t operator()(const Locator& host) const;
  };

  NextHops(Interface interface, bool pinned, Netlink questions, Netlink news);

  bool read_news(Nanos now);
  // Of no type when it is not on our interface.
  Locator ask_route(const Locator& host);
  std::optional<Mac> ask_neighbour(const Locator& host, Neighbour& neighbour, Nanos now);

  Interface interface_;
  bool pinned_;
  Netlink questions_;
  Netlink news_;
  Nanos news_due_at_ = 0;
  tsl::robin_map<Locator, Locator, HostHash> routes_;
  tsl::robin_map<Locator, Neighbour, HostHash> neighbours_;
};

}  // namespace spindrift::io::xdp
