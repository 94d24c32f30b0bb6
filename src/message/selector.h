#pragma once

#include <cstddef>
#include <cstdint>

#include "link/peer_directory.h"
#include "message/keyed_queues.h"

namespace spindrift::message {

// Queues are searched as lists up to this many entries, and by an index beyond.
inline constexpr std::size_t kListSearchLimit = 8;

// Which parts of an envelope a receive looks at. MPI libraries ignore some tag bits in every receive, so the
// queues index by shape, not exact tags alone.
struct Shape {
  std::uint64_t ignore = 0;
  bool any_peer = false;

  bool operator==(const Shape&) const = default;
};

// Which messages a receive takes. The ignored bits of `tag` are set.
struct Selector {
  std::uint64_t tag = 0;
  std::uint64_t ignore = 0;
  link::PeerId peer = link::kAnyPeer;

  // The one selector of this shape that takes the message.
  static Selector of(const Shape& shape, link::PeerId sender, std::uint64_t sent_tag) {
    return {sent_tag | shape.ignore, shape.ignore, shape.any_peer ? link::kAnyPeer : sender};
  }

  Shape shape() const { return {ignore, peer == link::kAnyPeer}; }

  bool takes(link::PeerId sender, std::uint64_t sent_tag) const {
    return (sent_tag | ignore) == tag && (peer == sender || peer == link::kAnyPeer);
  }

  bool operator==(const Selector&) const = default;
};

struct SelectorHash {
  std::size_t operator()(const Selector& selector) const {
    const MixingHash mix;
    return mix(mix(selector.tag) + selector.ignore * 31 + selector.peer);
  }
};

}  // namespace spindrift::message
