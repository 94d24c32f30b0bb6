#include "nccl/devices.h"

#include <algorithm>

#include "nccl/lane_count.h"
#include "nccl/log.h"
#include "nccl/pci.h"
#include "nccl/wire.h"

namespace spindrift::nccl {
namespace {

// For a NIC that gives no speed, as those of clouds do not. NCCL is told what it assumes for its own sockets.
// Lanes are counted for more, since an idle one costs nothing.
constexpr int kAssumedMbps = 10'000;
constexpr int kAssumedMbpsForLanes = 50'000;

int speed_mbps_of(const Nics& nics, int assumed_mbps) {
  const auto each = static_cast<int>(bits_per_second(nics.front()) / 1'000'000);
  return static_cast<int>(nics.size()) * (each > 0 ? each : assumed_mbps);
}

std::string pci_path_of(const fi_info* info) {
  const fi_bus_attr* bus = info->nic != nullptr ? info->nic->bus_attr : nullptr;
  if (bus == nullptr || bus->bus_type != FI_BUS_PCI) return pci_path_of_interface(info->domain_attr->name);
  const fi_pci_attr& pci = bus->attr.pci;
  return pci_path_of_address(pci.domain_id, pci.bus_id, pci.device_id, pci.function_id);
}

std::vector<Nics> force_rails(const std::vector<Nics>& groups, std::size_t rails) {
  Nics nics;
  for (const Nics& group : groups) nics.insert(nics.end(), group.begin(), group.end());
  if (std::max(rails, nics.size()) % std::min(rails, nics.size()) != 0) {
    throw PluginError(
        abi::Status::kInvalidArgument,
        "OFI_NCCL_FORCE_NUM_RAILS={} is neither a multiple nor a divisor of the number of NICs, {}", rails,
        nics.size());
  }
  std::vector<Nics> forced(std::max<std::size_t>(nics.size() / rails, 1));
  for (std::size_t at = 0; at < forced.size() * rails; ++at)
    forced[at / rails].push_back(nics[at % nics.size()]);
  return forced;
}

std::vector<Nics> group_nics(const Nics& nics, const Settings& settings) {
  std::vector<std::string> paths;
  paths.reserve(nics.size());
  for (const fi_info* nic : nics) paths.push_back(pci_path_of(nic));
  const std::size_t most_strays = provider_of(nics.front()) == kOurProvider ? kMaxRails : 1;
  std::vector<Nics> groups;
  for (const auto& indices : group_by_gpu(paths, gpu_pci_paths(), most_strays)) {
    groups.emplace_back();
    for (const std::size_t index : indices) groups.back().push_back(nics[index]);
  }
  return settings.forced_rails > 0 ? force_rails(groups, settings.forced_rails) : groups;
}

// Lanes are for our provider, unless they are asked for.
std::size_t count_lanes(const Nics& nics, std::size_t rails, const Settings& settings) {
  std::size_t lanes = settings.lanes;
  if (lanes == 0 && provider_of(nics.front()) == kOurProvider && settings.protocol != Protocol::kSendRecv)
    lanes = choose_lanes(speed_mbps_of(nics, kAssumedMbpsForLanes), count_cores());
  if (lanes <= 1) return 0;
  return std::max(lanes / rails, std::size_t{1}) * rails;  // as many for each rail
}

// A NIC that is listed several times is to have that many rails.
Device make_device(Nics listed, Catalogue& catalogue, const Settings& settings) {
  if (listed.size() > kMaxRails) listed.resize(kMaxRails);
  Device device{.pci_path = pci_path_of(listed.front())};
  Nics nics;
  for (fi_info* nic : listed) {
    device.name.append(device.name.empty() ? "" : "+").append(nic_name(nic));
    if (std::ranges::count(nics, nic) == 0) nics.push_back(nic);
  }
  device.speed_mbps = speed_mbps_of(nics, kAssumedMbps);
  // Unasked, a device sends through the other devices' NICs too, so that it outlives its own.
  fi_info* bond = settings.forced_rails == 0 ? catalogue.widest_bond() : nullptr;
  if (bond == nullptr) bond = catalogue.bond_of(nics);
  device.rails = bond != nullptr ? Nics(listed.size() / nics.size(), bond) : listed;
  device.lanes = count_lanes(nics, device.rails.size(), settings);
  return device;
}

}  // namespace

Device within_descriptor_limit(Device device) {
  const std::size_t lanes =
      device.lanes > 0 ? affordable_lanes() / device.rails.size() * device.rails.size() : 0;
  if (lanes >= device.lanes) return device;
  warn(fmt::format("file descriptors are short, so this communicator has {} of {} lanes; raise `ulimit -n`",
                   std::max<std::size_t>(lanes, 1), device.lanes));
  device.lanes = lanes > 1 ? lanes : 0;
  return device;
}

std::vector<Device> make_devices(Catalogue& catalogue, const Settings& settings) {
  std::vector<Device> devices;
  for (const Nics& group : group_nics(catalogue.nics(), settings)) {
    const Device device = make_device(group, catalogue, settings);
    for (std::int64_t copy = 0; copy < std::max<std::int64_t>(settings.device_copies, 1); ++copy) {
      devices.push_back(device);
      if (copy > 0) devices.back().name += fmt::format("#{}", copy);  // NCCL tells devices apart by name
    }
  }
  return devices;
}

}  // namespace spindrift::nccl
