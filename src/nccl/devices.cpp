#include "nccl/devices.h"

#include <netinet/in.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <string_view>

#include "nccl/log.h"
#include "nccl/pci.h"
#include "nccl/wire.h"

namespace spindrift::nccl {
namespace {

using Nics = std::vector<fi_info*>;

constexpr std::string_view kOurProvider = "spindrift";

std::shared_ptr<fi_info> query(Protocol protocol) {
  const std::shared_ptr<fi_info> hints(fi_allocinfo(), fi_freeinfo);
  if (!hints) throw std::bad_alloc();
  hints->caps = FI_TAGGED;
  hints->mode = FI_CONTEXT | FI_CONTEXT2;
  hints->ep_attr->type = FI_EP_RDM;
  hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
  hints->domain_attr->threading = FI_THREAD_SAFE;
  hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_ALLOCATED | FI_MR_VIRT_ADDR | FI_MR_PROV_KEY;
  if (protocol == Protocol::kRdma) {
    hints->caps |= FI_MSG | FI_RMA | FI_SEND | FI_RECV | FI_WRITE | FI_REMOTE_WRITE;
    hints->domain_attr->cq_data_size = sizeof(Stripe);
  } else {
    hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
  }
  fi_info* list = nullptr;
  const int result = fi_getinfo(FI_VERSION(1, 17), nullptr, nullptr, 0, hints.get(), &list);
  if (result != -FI_ENODATA) check_call(result, "fi_getinfo");
  return {list, fi_freeinfo};
}

std::string_view provider_of(const fi_info* info) { return info->fabric_attr->prov_name; }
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

// Ours if it is offered, else libfabric's first choice; and of its NICs, those that are like the fastest.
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

// Has no device if no provider serves this protocol.
Setup setup_for(Protocol protocol, const Settings& settings) {
  Setup setup{.settings = settings, .protocol = protocol, .infos = query(protocol)};
  const Nics nics = choose_nics(setup.infos.get(), settings);
  if (nics.empty()) return setup;
  setup.devices = make_devices(nics, settings);
  setup.provider = provider_of(nics.front());
  setup.is_fragile = setup.provider == "tcp;ofi_rxm" || setup.provider == "net;ofi_rxm";
  setup.provider_hash = nics.front()->addr_format;
  for (const char c : setup.provider) setup.provider_hash = setup.provider_hash * 131 + c;
  setup.max_message_bytes = std::min(kMaxMessageBytes, nics.front()->ep_attr->max_msg_size);
  return setup;
}

bool has_refused_writes(const Setup& setup) {
  return setup.provider.ends_with("ofi_rxd") && !setup.settings.allow_emulated_writes;
}

// Unasked, RDMA is for devices with several rails, which only it can stripe over.
Setup choose_protocol(const Settings& settings) {
  if (settings.protocol) return setup_for(*settings.protocol, settings);
  Setup plain = setup_for(Protocol::kSendRecv, settings);
  const auto has_one_rail = [](const Device& device) { return device.rails.size() == 1; };
  if (std::all_of(plain.devices.begin(), plain.devices.end(), has_one_rail)) return plain;
  Setup striped = setup_for(Protocol::kRdma, settings);
  return striped.provider == plain.provider && !has_refused_writes(striped) ? striped : plain;
}

void settle_rdma(Setup& setup) {
  const Settings& settings = setup.settings;
  check_for_rdma(settings);
  if (has_refused_writes(setup)) {
    throw Failure(abi::Status::kInvalidArgument,
                  "the provider {} only emulates writes: set OFI_NCCL_DISABLE_NATIVE_RDMA_CHECK=1, or "
                  "OFI_NCCL_PROTOCOL=SENDRECV",
                  setup.provider);
  }
  const bool automatic = setup.devices.front().rails.front()->domain_attr->data_progress == FI_PROGRESS_AUTO;
  if (settings.early_completion == 1 && !automatic) {
    throw Failure(abi::Status::kInvalidArgument,
                  "OFI_NCCL_EARLY_COMPLETION=1 needs automatic progress, which the provider {} lacks",
                  setup.provider);
  }
  setup.completes_early = automatic && settings.eager_bytes < 0 && settings.early_completion != 0;
}

void log_setup(const Setup& setup) {
  inform(fmt::format("version {}, provider {}, protocol {}; {}", SPINDRIFT_VERSION, setup.provider,
                     name_of(setup.protocol),
                     setup.settings.max_polled_bytes > 0 ? "receives are staged, for LL and LL128"
                                                         : "receives are direct, for NCCL_PROTO=simple"));
  for (std::size_t index = 0; index < setup.devices.size(); ++index) {
    const Device& device = setup.devices[index];
    inform(fmt::format("device {}: {}, rails {}, {} Mb/s, PCI {}", index, device.name, device.rails.size(),
                       device.speed_mbps, device.pci_path.empty() ? "none" : device.pci_path));
  }
}

}  // namespace

Setup choose_setup() {
  Setup setup = choose_protocol(read_settings());
  const char* filter = std::getenv("FI_PROVIDER");
  if (setup.devices.empty()) {
    throw Failure(abi::Status::kSystemError,
                  "libfabric has no provider and interface for the protocol {}, with FI_PROVIDER={}: see "
                  "FI_PROVIDER_PATH and "
                  "FI_SPINDRIFT_IFACE, or for tcp OFI_NCCL_EXCLUDE_TCP_IF and OFI_NCCL_USE_IPV6_TCP",
                  name_of(setup.protocol), filter != nullptr ? filter : "");
  }
  if (setup.protocol == Protocol::kRdma) settle_rdma(setup);
  const fi_domain_attr& domain = *setup.devices.front().rails.front()->domain_attr;
  if ((domain.mr_mode & FI_MR_PROV_KEY) == 0 && domain.mr_key_size > 0 &&
      domain.mr_key_size < static_cast<std::size_t>(setup.settings.key_bytes)) {
    throw Failure(abi::Status::kInvalidArgument,
                  "OFI_NCCL_MR_KEY_SIZE={}: the keys of the provider {} have {} bytes",
                  setup.settings.key_bytes, setup.provider, domain.mr_key_size);
  }
  if (filter == nullptr && setup.provider != kOurProvider) {
    warn(fmt::format(
        "using the provider {0}, since libfabric does not offer spindrift: set FI_PROVIDER_PATH, or "
        "FI_PROVIDER='{0}' if this is meant",
        setup.provider));
  }
  log_setup(setup);
  return setup;
}

}  // namespace spindrift::nccl
