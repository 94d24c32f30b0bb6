#include "provider/info.h"

#include <fmt/format.h>

#include <cstdlib>
#include <cstring>
#include <memory>

#include "cuda/driver.h"
#include "link/payload.h"
#include "message/requests.h"
#include "provider/address_bytes.h"
#include "provider/attributes.h"
#include "provider/hints.h"
#include "provider/nic.h"
#include "provider/object.h"
#include "provider/placement.h"
#include "provider/supervised_job.h"
#include "runtime/datagram_port.h"

namespace spindrift::provider {
namespace {

using InfoList = std::unique_ptr<fi_info, decltype(&fi_freeinfo)>;

// fi_freeinfo() will free() it.
void* copy_to_heap(const void* bytes, std::size_t size) {
  void* copy = std::malloc(size);
  if (copy == nullptr) throw std::bad_alloc();
  return std::memcpy(copy, bytes, size);
}

char* copy_to_heap(const std::string& text) {
  return static_cast<char*>(copy_to_heap(text.c_str(), text.size() + 1));
}

template <typename Value>
Value asked_or(Value asked, Value fallback) {
  return asked != Value{} ? asked : fallback;
}

// FI_SOURCE and FI_RMA_EVENT cost time, and FI_DIRECTED_RECV changes what a receive means: only on request.
std::uint64_t granted_caps(const Hints& hints) {
  std::uint64_t caps = with_implied_caps(hints.info.caps | (hints.all_caps() & kDeviceCaps)) | hints.tx.caps |
                       hints.rx.caps | kDomainCaps | FI_FENCE;
  if ((caps & FI_MSG) != 0 && (caps & FI_RECV) != 0) caps |= FI_MULTI_RECV;
  return caps;
}

// We need no mode, and applications count on that: Open MPI 5 uses one domain under two different offers.
// Only EFA's own set gets virtual addresses and provider keys, since an application that was written for EFA
// may never look at the answer.
int granted_mr_mode(std::uint32_t version, int offered) {
  if (offered == kBasicMrMode || offered == kScalableMrMode) return offered;
  if (is_before_api_1_5(version)) return kScalableMrMode;
  constexpr int kEfaModes = FI_MR_ALLOCATED | FI_MR_VIRT_ADDR | FI_MR_PROV_KEY;
  return (offered & ~(FI_MR_LOCAL | FI_MR_HMEM)) == kEfaModes ? FI_MR_VIRT_ADDR | FI_MR_PROV_KEY : 0;
}

// Unless we choose the keys, MPICH registers every GPU buffer for remote access under key 0.
int device_mr_mode(const Hints& hints) {
  return hints.wants_device_memory() ? FI_MR_HMEM | (hints.domain.mr_mode & FI_MR_PROV_KEY) : 0;
}

// The assignments below cover the fields of libfabric 1.17. Those that later versions added stay zero.
void describe_endpoint(const Hints& hints, const runtime::Settings& settings, fi_info& info) {
  info.caps = granted_caps(hints);
  *info.tx_attr = {.caps = info.caps & (kTransmitCaps | kDeviceCaps),
                   .op_flags = hints.tx.op_flags,
                   .msg_order = kMessageOrder,
                   .inject_size = message::kMaxInjectBytes,
                   .size = kQueueDepth,
                   .iov_limit = link::kMaxIovs,
                   .rma_iov_limit = message::kMaxRemoteIovs,
                   .tclass = hints.tclass()};
  *info.rx_attr = {.caps = info.caps & (kReceiveCaps | kDeviceCaps),
                   .op_flags = hints.rx.op_flags,
                   .msg_order = kMessageOrder,
                   .total_buffered_recv = settings.unexpected_bytes,
                   .size = kQueueDepth,
                   .iov_limit = link::kMaxIovs};
  constexpr std::uint64_t kAnyTagBit = 0xaaaa'aaaa'aaaa'aaaa;  // 64 fields of one bit
  *info.ep_attr = {.type = FI_EP_RDM,
                   .protocol = kProtocol,
                   .protocol_version = wire::kVersion,
                   .max_msg_size = kMaxMessageBytes,
                   .max_order_raw_size = message::kMaxOrderedBytes,
                   .max_order_war_size = message::kMaxOrderedBytes,
                   .max_order_waw_size = message::kMaxOrderedBytes,
                   .mem_tag_format = asked_or(hints.endpoint.mem_tag_format, kAnyTagBit),
                   .tx_ctx_cnt = 1,
                   .rx_ctx_cnt = 1};
}

// What describe_endpoint() said, less what datagrams lack.
void narrow_to_datagrams(std::size_t message_bytes, fi_info& info) {
  info.caps &= kDatagramCaps;
  info.tx_attr->caps &= kDatagramCaps;
  info.rx_attr->caps &= kDatagramCaps;
  info.tx_attr->msg_order = info.rx_attr->msg_order = 0;
  info.tx_attr->inject_size = message_bytes;
  info.tx_attr->rma_iov_limit = 0;
  info.rx_attr->total_buffered_recv = 0;
  *info.ep_attr = {.type = FI_EP_DGRAM,
                   .protocol = kProtocol,
                   .protocol_version = wire::kVersion,
                   .max_msg_size = message_bytes,
                   .tx_ctx_cnt = 1,
                   .rx_ctx_cnt = 1};
}

void describe_domain(std::uint32_t version, const Hints& hints, fi_domain_attr& domain) {
  const fi_domain_attr& asked = hints.domain;
  domain = {.domain = asked.domain,
            .threading = asked_or(asked.threading, FI_THREAD_SAFE),
            .control_progress = asked_or(asked.control_progress, FI_PROGRESS_AUTO),
            .data_progress = asked_or(asked.data_progress, FI_PROGRESS_AUTO),
            .resource_mgmt = FI_RM_ENABLED,
            .av_type = asked_or(asked.av_type, FI_AV_TABLE),
            .mr_mode = granted_mr_mode(version, asked.mr_mode) | device_mr_mode(hints),
            .mr_key_size = sizeof(std::uint64_t),
            .cq_data_size = sizeof(std::uint64_t),
            .cq_cnt = kMaxObjects,
            .ep_cnt = kMaxObjects,
            .tx_ctx_cnt = kMaxObjects,
            .rx_ctx_cnt = kMaxObjects,
            .max_ep_tx_ctx = 1,
            .max_ep_rx_ctx = 1,
            .cntr_cnt = kMaxObjects,
            .mr_iov_limit = link::kMaxIovs,
            .caps = kDomainCaps,
            .max_err_data = kMaxErrorBytes,
            .mr_cnt = kMaxObjects,
            .tclass = asked.tclass};
}

// Open MPI spreads its ranks over the entries that share a fabric's name, so the name is the subnet.
void describe_place(const Placement& placement, const Rails& rails, const io::Interface& nic, fi_info& info) {
  const io::Interface& interface = rails.front();
  info.fabric_attr->name = copy_to_heap(fabric_name_of(rails));
  info.domain_attr->name = copy_to_heap(io::names_of(rails));
  info.src_addr = copy_to_heap(encode_location(interface.locator).data(), wire::kAddressBytes);
  info.src_addrlen = wire::kAddressBytes;
  if (placement.destination) {
    info.dest_addr = copy_to_heap(placement.destination->data(), wire::kAddressBytes);
    info.dest_addrlen = wire::kAddressBytes;
  }
  info.nic = describe_nic(nic);
}

// MPICH takes its capabilities from what is listed for no hints, so it asks for FI_HMEM by its own setting.
Hints hints_for_listing() {
  Hints hints(nullptr);
  const char* setting = std::getenv("MPIR_CVAR_CH4_OFI_ENABLE_HMEM");
  if (setting == nullptr || std::string_view(setting) != "1" || !cuda::Driver::load()) return hints;
  hints.info.caps = (kAllCaps & ~FI_ATOMIC) | kDeviceCaps;
  hints.domain.mr_mode = FI_MR_HMEM | FI_MR_PROV_KEY;
  return hints;
}

// Puts this type's entries before the list's others.
void list_endpoints(fi_ep_type type, std::uint32_t version, const Hints& hints, const Placement& placement,
                    InfoList& list) {
  for (auto domain = placement.domains.rbegin(); domain != placement.domains.rend(); ++domain) {
    const Rails& rails = *domain;
    const std::size_t datagram_bytes = runtime::DatagramPort::max_message_bytes(placement.settings, rails);
    if (type == FI_EP_DGRAM &&
        datagram_bytes < std::max({hints.endpoint.max_msg_size, hints.tx.inject_size, std::size_t{1}})) {
      runtime::inform(fmt::format("{} takes datagrams of {} bytes", io::names_of(rails), datagram_bytes));
      continue;
    }
    // MPICH deals the first entry of each PCI address to its ranks, so a bond is listed under each of its
    // own.
    for (auto nic = rails.rbegin(); nic != rails.rend(); ++nic) {
      if (!nic->pci && &*nic != &rails.front()) continue;
      fi_info* info = fi_allocinfo();
      if (info == nullptr) throw std::bad_alloc();
      info->next = list.release();
      list.reset(info);
      describe_endpoint(hints, placement.settings, *info);
      if (type == FI_EP_DGRAM) narrow_to_datagrams(datagram_bytes, *info);
      describe_domain(version, hints, *info->domain_attr);
      describe_place(placement, rails, *nic, *info);
      info->fabric_attr->fabric = hints.fabric.fabric;
    }
  }
}

}  // namespace

int get_info(std::uint32_t version, const char* node, const char* service, std::uint64_t flags,
             const fi_info* given_hints, fi_info** list) {
  // ofi_rxd would build a slower reliable endpoint on our datagrams, and be listed ahead of ours.
  constexpr std::uint64_t kFromUtilityProvider = 1ULL << 59;
  if ((flags & kFromUtilityProvider) != 0) return refuse(-FI_ENODATA, "no provider is layered on Spindrift");
  const Hints hints = given_hints != nullptr ? Hints(given_hints) : hints_for_listing();
  if (hints.wants_device_memory() && !knows_device_memory(version))
    return refuse(-FI_ENODATA, "refused hints: FI_HMEM needs version 1.9 of the API or later");
  // By that version it announces DMABUF, whose refusal it cannot survive later. Refused here, it asks again
  // without.
  if (hints.wants_device_memory() && hints.is_from_aws_ofi_nccl && version >= FI_VERSION(1, 20))
    return refuse(-FI_ENODATA, "refused hints: FI_HMEM with DMABUF (OFI_NCCL_DISABLE_DMABUF=1 does without)");
  const Result<> reliable = check_hints(hints, FI_EP_RDM);
  const Result<> datagrams = check_hints(hints, FI_EP_DGRAM);
  // One that leaves the type open never gets datagrams alone.
  if (const Result<>& met = hints.endpoint.type == FI_EP_DGRAM ? datagrams : reliable; !met)
    return refuse(-FI_ENODATA, met.error().message);
  Result<Placement> placement = place(hints, node, service, flags);
  if (!placement) return refuse(-FI_ENODATA, placement.error().message);
  // Open MPI 4 asks for this version. Before 4.1.2 it deals out all domains, even those that do not reach
  // each other.
  if (version == FI_VERSION(1, 5) && is_supervised()) placement->domains.resize(1);

  InfoList first(nullptr, fi_freeinfo);
  if (datagrams) list_endpoints(FI_EP_DGRAM, version, hints, *placement, first);
  if (reliable) list_endpoints(FI_EP_RDM, version, hints, *placement, first);
  *list = first.release();
  return *list != nullptr ? 0 : -FI_ENODATA;
}

}  // namespace spindrift::provider
