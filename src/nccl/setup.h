#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "nccl/devices.h"
#include "nccl/settings.h"

namespace spindrift::nccl {

// Everything that is decided at initialisation.
struct Setup {
  Settings settings;
  Protocol protocol = Protocol::kSendRecv;  // of the connections that this rank accepts
  // It connects with the listener's protocol. The number of lanes decides ours, and hosts may differ in that.
  bool follows_listener = false;
  // The provider fails what cannot be delivered, so the plugin needs no answers and no timeout of its own.
  bool provider_watches_peers = false;
  bool completes_early = false;
  // rxm over sockets, which in libfabric 1.17 crashes if a connection ends within a write that has completion
  // data, or if an endpoint is closed within a long receive.
  bool is_fragile = false;
  std::string provider;
  std::uint64_t provider_hash = 0;
  std::size_t max_message_bytes = 0;
  std::vector<Device> devices;
  Catalogue catalogue;  // owns the devices' rails
};

// Reads the settings, chooses a provider, devices and a protocol, and logs the choice.
Setup choose_setup();

}  // namespace spindrift::nccl
