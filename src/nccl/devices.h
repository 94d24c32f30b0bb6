#pragma once

#include <rdma/fabric.h>

#include <string>
#include <string_view>
#include <vector>

#include "nccl/settings.h"

namespace spindrift::nccl {

using Nics = std::vector<fi_info*>;

inline constexpr std::string_view kOurProvider = "spindrift";

// What NCCL sees as one NIC.
struct Device {
  std::string name;
  std::string pci_path;  // of the first rail; empty for a virtual interface
  int speed_mbps = 0;    // of all its NICs together
  Nics rails;
};

inline std::string_view provider_of(const fi_info* info) { return info->fabric_attr->prov_name; }

// Our provider if it is offered, else libfabric's first choice; and of its NICs, those that are like the
// best.
Nics choose_nics(fi_info* list, const Settings& settings);

// The NICs near one GPU become the rails of one device.
std::vector<Device> make_devices(const Nics& nics, const Settings& settings);

}  // namespace spindrift::nccl
