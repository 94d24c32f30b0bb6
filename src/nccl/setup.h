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
  Protocol protocol = Protocol::kSendRecv;
  bool completes_early = false;
  // rxm over sockets, which in libfabric 1.17 crashes if a connection ends within a write that has completion
  // data, or if an endpoint is closed within a long receive.
  bool is_fragile = false;
  std::string provider;
  std::uint64_t provider_hash = 0;
  std::size_t max_message_bytes = 0;
  std::vector<Device> devices;
  std::shared_ptr<fi_info> infos;  // owns the devices' rails
};

// Reads the settings, chooses a provider, devices and a protocol, and logs the choice.
Setup choose_setup();

}  // namespace spindrift::nccl
