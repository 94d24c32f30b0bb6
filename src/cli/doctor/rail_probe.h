#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/doctor/contact.h"

namespace spindrift::cli::doctor {

// A source port of ours on the way out, and one of the listener's on the way back.
struct PathReport {
  std::uint16_t port = 0;
  unsigned sent = 0;
  unsigned arrived = 0;
  unsigned answered = 0;
  Nanos least_rtt_ns = 0;
  Nanos median_rtt_ns = 0;
  unsigned mtu = 0;  // zero when it was not found
  std::string via;   // on the way out, at the hop where paths part most; empty when that router did not say

  bool is_dead() const { return answered == 0; }
  unsigned lost_out() const { return sent - arrived; }
  unsigned lost_back() const { return arrived - answered; }
};

struct RailReport {
  std::string interface;
  Locator local;     // with the port that takes answers
  Locator remote;    // with the port that takes probes
  unsigned mtu = 0;  // the least of the two interfaces' and of the transport's own
  Locator seen_as;   // our source address, when it arrived; of no type if nothing did
  int send_error = 0;
  std::vector<PathReport> paths;
  std::optional<unsigned> hops;    // routers on the way out
  std::optional<unsigned> routes;  // that our ports take; nothing when the routers do not tell
};

struct RailPair {
  std::size_t ours = 0;
  std::size_t theirs = 0;
};

// Measures each path's loss in both directions, delay, MTU and route. It fails if the listener goes away.
Result<RailReport> probe_rail(const EndpointSockets& endpoint, Contact& contact, const Introduction& listener,
                              RailPair rails, unsigned probes);

}  // namespace spindrift::cli::doctor
