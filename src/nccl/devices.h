#pragma once

#include <string>
#include <vector>

#include "nccl/catalogue.h"

namespace spindrift::nccl {

// What NCCL sees as one NIC.
struct Device {
  std::string name;
  std::string pci_path;   // of its first NIC; empty for a virtual interface
  int speed_mbps = 0;     // of all its NICs together
  Nics rails;             // one for each NIC, or a bond in their place
  std::size_t lanes = 0;  // those with a thread: none, or two or more

  // Of a rail, or of a lane. Lanes are numbered on from the rails, and take their NICs in turn.
  fi_info* info_of(std::size_t index) const { return rails[index % rails.size()]; }
};

// The device with the lanes that one more communicator can have.
Device within_descriptor_limit(Device device);

// The NICs near one GPU become one device.
std::vector<Device> make_devices(Catalogue& catalogue, const Settings& settings);

}  // namespace spindrift::nccl
