#pragma once

#include <array>

#include "base/fork_guard.h"
#include "io/bypass.h"

namespace spindrift::io::xdp {

// Our XDP program on one interface. It takes a frame only if it is addressed to an endpoint that has a socket
// on the queue where it landed, and passes all others to the kernel. Over the MAC addresses of a frame that
// it takes, it writes the time of arrival.
//
// It stays attached as long as any process has these descriptors, and no longer.
struct Filter {
  static constexpr std::uint32_t kSocketsPerQueue = 16;

  struct Entry {
    Locator endpoint;
    std::uint32_t queue = 0;
    std::uint32_t seat = 0;  // under kSocketsPerQueue; the queue's owner deals them out
  };

  // Loads the program and drops it. What the kernel asks for that depends on its backports, not on its
  // version.
  static Result<> check_kernel();
  // In the driver if it can and `mode` allows it. `note` then says why not.
  static Result<Filter> attach(const Interface& interface, std::size_t queues, XdpMode mode,
                               std::string& note);

  // Larger packets than `max_packet_bytes`, which offload can make, go to the kernel.
  Result<> add(const Entry& entry, int socket, std::size_t max_packet_bytes) const;
  void remove(const Entry& entry) const;
  // Forgets the endpoints of an owner that was killed.
  void clear_queue(std::uint32_t queue) const;

  PrivateDescriptor link;
  PrivateDescriptor endpoints;
  PrivateDescriptor sockets;
  bool generic = false;  // it runs in the kernel's own receive path, not in the driver
};

}  // namespace spindrift::io::xdp
