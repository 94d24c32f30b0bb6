#pragma once

#include <cstdint>
#include <vector>

#include "base/random.h"
#include "sim/scenario.h"

namespace spindrift::sim {

// Links are numbered from below: the hosts' own, the leaves' uplinks, the spines' uplinks.
using Link = std::uint32_t;
// One direction of a link.
using PortId = std::uint32_t;

constexpr PortId upward(Link link) { return 2 * link; }
constexpr PortId downward(Link link) { return 2 * link + 1; }
constexpr Link link_of(PortId port) { return port / 2; }
constexpr bool is_upward(PortId port) { return port % 2 == 0; }

// The wiring and the shortest routes of a Shape, by arithmetic alone.
class Topology {
 public:
  // Equally short ways on.
  struct Choices {
    PortId first = 0;
    std::uint32_t count = 1;

    PortId operator[](std::uint32_t index) const { return first + 2 * index; }
  };

  explicit Topology(const Shape& shape);

  const Shape& shape() const { return shape_; }
  Link links() const { return links_; }
  Link leaf_uplink(std::uint32_t leaf, std::uint32_t index) const {
    return shape_.hosts + leaf * shape_.leaf_uplinks + index;
  }
  Link spine_uplink(std::uint32_t spine, std::uint32_t index) const {
    return first_core_link_ + spine * shape_.spine_uplinks + index;
  }
  // Of the switch at its upper end.
  std::uint32_t tier_of(Link link) const { return link < shape_.hosts ? 0 : link < first_core_link_ ? 1 : 2; }
  bool ends_at_host(PortId port) const { return !is_upward(port) && link_of(port) < shape_.hosts; }
  bool starts_at_host(PortId port) const { return is_upward(port) && link_of(port) < shape_.hosts; }

  // For a packet that came to a switch through `port`.
  Choices next(PortId port, Host destination) const;
  // Whether a route leads on from `port`, itself included, without a link that is `broken`.
  bool reaches(PortId port, Host destination, const std::vector<bool>& broken) const;

  // The highest tier on the way.
  std::uint32_t tier_between(Host from, Host to) const;
  // Of an idle fabric, up to that tier and down again, for a packet that each switch takes in whole.
  double crossing_ns(std::uint32_t top_tier, double wire_bytes) const;
  double least_gbps(std::uint32_t top_tier) const;

  // `share` of the links between switches, at random, such that all hosts stay connected without them and
  // without those `broken` already. Fewer when no more can be spared.
  std::vector<Link> spare_links(double share, std::vector<bool> broken, Random& random) const;
  std::uint32_t count_for_share(double share) const;

 private:
  bool leaves_connected(Link changed, const std::vector<bool>& broken) const;

  Shape shape_;
  std::uint32_t spines_per_pod_;
  Link first_core_link_;
  Link links_;
};

}  // namespace spindrift::sim
