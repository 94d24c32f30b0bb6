#include "nccl/setup.h"

#include <algorithm>
#include <cstdlib>

#include "nccl/log.h"
#include "nccl/wire.h"

namespace spindrift::nccl {
namespace {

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
  setup.completes_early = settings.early_completion == 1;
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
