#include "nccl/setup.h"

#include <algorithm>
#include <cstdlib>

#include "nccl/lane_count.h"
#include "nccl/log.h"
#include "nccl/wire.h"

namespace spindrift::nccl {
namespace {

// Has no device if no provider serves this protocol.
Setup setup_for(Protocol protocol, const Settings& settings) {
  Setup setup{.settings = settings, .protocol = protocol, .catalogue = Catalogue(protocol, settings)};
  const Nics& nics = setup.catalogue.nics();
  if (nics.empty()) return setup;
  setup.devices = make_devices(setup.catalogue, settings);
  setup.provider = provider_of(nics.front());
  setup.provider_watches_peers = setup.provider == kOurProvider;
  setup.is_fragile = setup.provider == "tcp;ofi_rxm" || setup.provider == "net;ofi_rxm";
  setup.provider_hash = nics.front()->addr_format;
  for (const char c : setup.provider) setup.provider_hash = setup.provider_hash * 131 + c;
  setup.max_message_bytes = std::min(kMaxMessageBytes, nics.front()->ep_attr->max_msg_size);
  return setup;
}

bool has_refused_writes(const Setup& setup) {
  return setup.provider.ends_with("ofi_rxd") && !setup.settings.allow_emulated_writes;
}

// Unasked, RDMA is for devices with several rails or lanes, which only it can stripe over.
Setup choose_protocol(const Settings& settings) {
  if (settings.protocol) return setup_for(*settings.protocol, settings);
  Setup plain = setup_for(Protocol::kSendRecv, settings);
  const bool stripes = std::ranges::any_of(
      plain.devices, [](const Device& device) { return device.rails.size() > 1 || device.lanes > 0; });
  if (!stripes && plain.provider != kOurProvider) return plain;
  Setup able = setup_for(Protocol::kRdma, settings);
  if (settings.lanes <= 1 && (able.provider != plain.provider || has_refused_writes(able))) return plain;
  able.follows_listener = able.provider == kOurProvider;
  if (!stripes) able.protocol = Protocol::kSendRecv;
  return able;
}

void settle_rdma(Setup& setup) {
  const Settings& settings = setup.settings;
  check_for_rdma(settings);
  if (has_refused_writes(setup)) {
    throw PluginError(abi::Status::kInvalidArgument,
                      "the provider {} only emulates writes: set OFI_NCCL_DISABLE_NATIVE_RDMA_CHECK=1, or "
                      "OFI_NCCL_PROTOCOL=SENDRECV",
                      setup.provider);
  }
  const bool automatic = setup.devices.front().rails.front()->domain_attr->data_progress == FI_PROGRESS_AUTO;
  if (settings.early_completion == 1 && !automatic) {
    throw PluginError(abi::Status::kInvalidArgument,
                      "OFI_NCCL_EARLY_COMPLETION=1 needs automatic progress, which the provider {} lacks",
                      setup.provider);
  }
  setup.completes_early = settings.early_completion == 1;
}

void log_setup(const Setup& setup) {
  inform(fmt::format(
      "version {}, provider {}, protocol {}; receives of up to {} bytes are staged; usable cores: {}",
      SPINDRIFT_VERSION, setup.provider, name_of(setup.protocol), setup.settings.polling.max_bytes,
      count_cores().usable));
  for (std::size_t index = 0; index < setup.devices.size(); ++index) {
    const Device& device = setup.devices[index];
    inform(fmt::format("device {}: {}, rails {}, lanes {}, {} Mb/s, PCI {}, through {}", index, device.name,
                       device.rails.size(), std::max<std::size_t>(device.lanes, 1), device.speed_mbps,
                       device.pci_path.empty() ? "none" : device.pci_path, nic_name(device.rails.front())));
  }
}

}  // namespace

Setup choose_setup() {
  Setup setup = choose_protocol(read_settings());
  const char* filter = std::getenv("FI_PROVIDER");
  if (setup.devices.empty()) {
    throw PluginError(abi::Status::kSystemError,
                      "libfabric has no provider and interface for the protocol {}, with FI_PROVIDER={}: see "
                      "FI_PROVIDER_PATH and "
                      "FI_SPINDRIFT_IFACE, or for tcp OFI_NCCL_EXCLUDE_TCP_IF and OFI_NCCL_USE_IPV6_TCP",
                      name_of(setup.protocol), filter != nullptr ? filter : "");
  }
  if (setup.protocol == Protocol::kRdma) settle_rdma(setup);
  const fi_domain_attr& domain = *setup.devices.front().rails.front()->domain_attr;
  if ((domain.mr_mode & FI_MR_PROV_KEY) == 0 && domain.mr_key_size > 0 &&
      domain.mr_key_size < static_cast<std::size_t>(setup.settings.key_bytes)) {
    throw PluginError(abi::Status::kInvalidArgument,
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
