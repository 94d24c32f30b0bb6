#pragma once

// Short sequences of calls that many tests need.

#include <cstdint>

#include "provider/node.h"

namespace spindrift::test {

struct EndpointCloser {
  void operator()(fid_ep* endpoint) const { fi_close(&endpoint->fid); }
};
using ExtraEndpoint = std::unique_ptr<fid_ep, EndpointCloser>;

// One more on the node's address vector and queue; on the port of an earlier one, if that is given.
ExtraEndpoint open_endpoint(const Node& node, const Name* earlier = nullptr);
Name name_of(fid_ep& endpoint);

// Tagged, with the context that is given or else with `bytes`.
void send_with(fid_ep& endpoint, fi_addr_t peer, ByteView bytes, std::uint64_t tag, std::uint64_t flags,
               void* context = nullptr);

// Sends message `sequence`, and throws unless it is the next that arrives. Both queues must be empty.
void pass_message(const Node& sender, fi_addr_t peer, const Node& receiver, std::uint64_t sequence,
                  std::size_t bytes = 3000);

// Adds one to the first word of the peer's region, and returns what was there.
std::uint64_t count_up(const Node& node, fi_addr_t peer, std::uint64_t key);

}  // namespace spindrift::test
