#include "nccl/devices.h"

#include <netinet/in.h>

#include <algorithm>
#include <bit>
#include <string_view>

#include "nccl/log.h"
#include "nccl/pci.h"
#include "nccl/wire.h"

namespace spindrift::nccl {
namespace {

std::string_view nic_name(const fi_info* info) { return info->domain_attr->name; }

std::size_t bits_per_second(const fi_info* info) {
  return info->nic != nullptr && info->nic->link_attr != nullptr ? info->nic->link_attr->speed : 0;
}

std::string pci_path_of(const fi_info* info) {
  const fi_bus_attr* bus = info->nic != nullptr ? info->nic->bus_attr : nullptr;
  if (bus == nullptr || bus->bus_type != FI_BUS_PCI) return pci_path_of_interface(info->domain_attr->name);
  const fi_pci_attr& pci = bus->attr.pci;
  return pci_path_of_address(pci.domain_id, pci.bus_id, pci.device_id, pci.function_id);
}

bool is_usable(const fi_info* info, const Settings& settings) {
  const std::uint64_t tag_format = info->ep_attr->mem_tag_format;
  if (tag_format != 0 && std::bit_width(tag_format) < kTagBits) return false;
  const std::string_view provider = provider_of(info).substr(0, provider_of(info).find(';'));
  if (provider == kOurProvider) return nic_name(info).find(',') == std::string_view::npos;  // not a bond
  if (provider != "tcp" && provider != "net" && provider != "sockets" && provider != "udp")
    return provider != "shm" && provider != "sm2";  // these reach no other host

  if (info->src_addr == nullptr) return false;  // a placeholder, where it has found no interface
  const auto& excluded = settings.excluded_tcp_interfaces;
  if (std::find(excluded.begin(), excluded.end(), nic_name(info)) != excluded.end()) return false;
  if (info->addr_format != FI_SOCKADDR_IN6) return true;
  return settings.use_ipv6_tcp &&
         !IN6_IS_ADDR_LINKLOCAL(&static_cast<const sockaddr_in6*>(info->src_addr)->sin6_addr);
}

std::vector<Nics> force_rails(const std::vector<Nics>& groups, std::size_t rails) {
  Nics nics;
  for (const Nics& group : groups) nics.insert(nics.end(), group.begin(), group.end());
  if (std::max(rails, nics.size()) % std::min(rails, nics.size()) != 0) {
    throw Failure(abi::Status::kInvalidArgument,
                  "OFI_NCCL_FORCE_NUM_RAILS={} is neither a multiple nor a divisor of the number of NICs, {}",
                  rails, nics.size());
  }
  std::vector<Nics> forced(std::max<std::size_t>(nics.size() / rails, 1));
  for (std::size_t at = 0; at < forced.size() * rails; ++at)
    forced[at / rails].push_back(nics[at % nics.size()]);
  return forced;
}

Device make_device(const Nics& rails) {
  constexpr std::size_t kAssumedBitsPerSecond = 10'000'000'000;  // as NCCL assumes for sockets
  Device device{.pci_path = pci_path_of(rails.front()), .rails = rails};
  if (device.rails.size() > kMaxRails) device.rails.resize(kMaxRails);
  for (auto rail = device.rails.begin(); rail != device.rails.end(); ++rail) {
    device.name.append(device.name.empty() ? "" : "+").append(nic_name(*rail));
    if (std::find(device.rails.begin(), rail, *rail) != rail) continue;
    const std::size_t speed =
        bits_per_second(*rail) >= 1'000'000 ? bits_per_second(*rail) : kAssumedBitsPerSecond;
    device.speed_mbps += static_cast<int>(speed / 1'000'000);
  }
  return device;
}

}  // namespace

Nics choose_nics(fi_info* list, const Settings& settings) {
  Nics usable;
  for (fi_info* info = list; info != nullptr; info = info->next) {
    if (is_usable(info, settings)) usable.push_back(info);
  }
  if (usable.empty()) return {};
  const auto ours = std::find_if(usable.begin(), usable.end(),
                                 [](fi_info* info) { return provider_of(info) == kOurProvider; });
  const fi_info* best = ours != usable.end() ? *ours : usable.front();
  const std::string_view provider = provider_of(best);
  std::erase_if(usable, [&](fi_info* info) { return provider_of(info) != provider; });
  // We have ranked our own interfaces already, by more than their speed.
  for (const fi_info* info : usable) {
    if (provider != kOurProvider && bits_per_second(info) > bits_per_second(best)) best = info;
  }

  Nics nics;
  for (fi_info* info : usable) {
    const bool listed =
        std::any_of(nics.begin(), nics.end(), [&](fi_info* nic) { return nic_name(nic) == nic_name(info); });
    if (!listed && info->addr_format == best->addr_format && bits_per_second(info) == bits_per_second(best))
      nics.push_back(info);
  }
  // Rails pair up by position, so like hosts must list them alike.
  std::sort(nics.begin(), nics.end(), [](fi_info* a, fi_info* b) { return nic_name(a) < nic_name(b); });
  return nics;
}

std::vector<Device> make_devices(const Nics& nics, const Settings& settings) {
  std::vector<std::string> paths;
  paths.reserve(nics.size());
  for (const fi_info* nic : nics) paths.push_back(pci_path_of(nic));
  std::vector<Nics> groups;
  for (const auto& indices : group_by_gpu(paths, gpu_pci_paths())) {
    groups.emplace_back();
    for (const std::size_t index : indices) groups.back().push_back(nics[index]);
  }
  if (settings.forced_rails > 0) groups = force_rails(groups, settings.forced_rails);

  std::vector<Device> devices;
  for (const Nics& group : groups) {
    for (std::int64_t copy = 0; copy < std::max<std::int64_t>(settings.device_copies, 1); ++copy) {
      devices.push_back(make_device(group));
      if (copy > 0) devices.back().name += fmt::format("#{}", copy);  // NCCL tells devices apart by name
    }
  }
  return devices;
}

}  // namespace spindrift::nccl
