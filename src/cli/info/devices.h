#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/info/xdp_support.h"
#include "io/interface.h"

namespace spindrift::cli::info {

// Those that the driver has turned on.
struct Offloads {
  bool udp_segmentation = false;
  bool receive_merging = false;  // GRO
  bool send_checksum = false;
  bool receive_checksum = false;
};

// How long a packet that has arrived may wait for its interrupt.
struct Coalescing {
  unsigned nic_us = 0;
  bool is_adaptive = false;  // the driver then varies the NIC's wait with the load
  unsigned kernel_us = 0;    // gro_flush_timeout
};

// A network interface that has an IP address, or is Ethernet.
struct NetworkDevice {
  io::Interface link;  // with the first of `addresses`, or else its MAC address
  std::vector<io::Interface> addresses;
  Offloads offloads;
  Coalescing coalescing;
  std::optional<unsigned> receive_queues;
  XdpSupport xdp = XdpSupport::kNone;
};

// Those of this network namespace, by index.
Result<std::vector<NetworkDevice>> list_devices();

// "25 Gb/s", or "unknown" for zero.
std::string format_speed(std::uint64_t bits_per_second);

}  // namespace spindrift::cli::info
