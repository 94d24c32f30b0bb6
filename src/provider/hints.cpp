#include "provider/hints.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <string>
#include <vector>

#include "cuda/driver.h"
#include "link/payload.h"
#include "message/requests.h"
#include "provider/attributes.h"
#include "provider/traffic_class.h"
#include "wire/address_format.h"

namespace spindrift::provider {
namespace {

constexpr std::string_view kTrafficClasses = "neither a DSCP from 0 to 63 nor a label";

class Objections {
 public:
  void unless(bool met, std::string_view hint, std::string_view offer) {
    if (!met) lines_.push_back(fmt::format("{}: {}", hint, offer));
  }

  void unless_within(std::uint64_t asked, std::uint64_t offered, std::string_view hint, fi_type type) {
    const std::uint64_t extra = asked & ~offered;
    if (extra == 0) return;
    std::array<char, 1024> names{};
    fi_tostr_r(names.data(), names.size(), &extra, type);
    lines_.push_back(fmt::format("{}: {} ({:#x}) is not supported", hint, names.data(), extra));
  }

  void unless_at_most(std::size_t asked, std::size_t limit, std::string_view hint) {
    if (asked > limit) lines_.push_back(fmt::format("{}: {} is over the limit of {}", hint, asked, limit));
  }

  Result<> verdict() const {
    if (lines_.empty()) return {};
    return fail(fmt::format("refused hints: {}", fmt::join(lines_, "; ")));
  }

 private:
  std::vector<std::string> lines_;
};

// Where the two types of endpoint differ.
struct EndpointOffer {
  std::uint64_t caps;
  std::uint64_t transmit_flags;
  std::uint64_t receive_flags;
  std::uint64_t order;
  std::size_t inject_bytes;
  std::size_t ordered_bytes;
  std::size_t remote_iovs;
};
constexpr EndpointOffer kReliableOffer = {
    kAllCaps | kDeviceCaps,   kTransmitOpFlags,          kReceiveOpFlags,        kMessageOrder,
    message::kMaxInjectBytes, message::kMaxOrderedBytes, message::kMaxRemoteIovs};
constexpr EndpointOffer kDatagramOffer = {
    kDatagramCaps, kDatagramTransmitOpFlags, FI_COMPLETION, 0, SIZE_MAX, 0, 0};

// Applications often copy the endpoint's capabilities to both directions, so any of ours passes in each.
void check_queue_hints(const fi_tx_attr& tx, const fi_rx_attr& rx, const EndpointOffer& offer,
                       Objections& object) {
  object.unless_within(tx.caps, offer.caps, "tx_attr.caps", FI_TYPE_CAPS);
  object.unless_within(tx.op_flags, offer.transmit_flags, "tx_attr.op_flags", FI_TYPE_OP_FLAGS);
  object.unless_within(tx.msg_order, offer.order, "tx_attr.msg_order", FI_TYPE_MSG_ORDER);
  object.unless(tx.comp_order == 0, "tx_attr.comp_order", "completions are not ordered");
  object.unless_at_most(tx.inject_size, offer.inject_bytes, "tx_attr.inject_size");
  object.unless(is_traffic_class(tx.tclass), "tx_attr.tclass", kTrafficClasses);
  object.unless_at_most(tx.size, kQueueDepth, "tx_attr.size");
  object.unless_at_most(tx.iov_limit, link::kMaxIovs, "tx_attr.iov_limit");
  object.unless_at_most(tx.rma_iov_limit, offer.remote_iovs, "tx_attr.rma_iov_limit");

  object.unless_within(rx.caps, offer.caps, "rx_attr.caps", FI_TYPE_CAPS);
  object.unless_within(rx.op_flags, offer.receive_flags, "rx_attr.op_flags", FI_TYPE_OP_FLAGS);
  object.unless_within(rx.msg_order, offer.order, "rx_attr.msg_order", FI_TYPE_MSG_ORDER);
  object.unless(rx.comp_order == 0, "rx_attr.comp_order", "completions are not ordered");
  object.unless_at_most(rx.size, kQueueDepth, "rx_attr.size");
  object.unless_at_most(rx.iov_limit, link::kMaxIovs, "rx_attr.iov_limit");
}

void check_endpoint_hints(const fi_ep_attr& endpoint, const EndpointOffer& offer, Objections& object) {
  object.unless(endpoint.protocol == FI_PROTO_UNSPEC || endpoint.protocol == kProtocol, "ep_attr.protocol",
                "Spindrift speaks only its own");
  object.unless_at_most(endpoint.protocol_version, wire::kVersion, "ep_attr.protocol_version");
  object.unless_at_most(endpoint.max_order_raw_size, offer.ordered_bytes, "ep_attr.max_order_raw_size");
  object.unless_at_most(endpoint.max_order_war_size, offer.ordered_bytes, "ep_attr.max_order_war_size");
  object.unless_at_most(endpoint.max_order_waw_size, offer.ordered_bytes, "ep_attr.max_order_waw_size");
  object.unless(endpoint.tx_ctx_cnt <= 1, "ep_attr.tx_ctx_cnt", "there are no scalable or shared contexts");
  object.unless(endpoint.rx_ctx_cnt <= 1, "ep_attr.rx_ctx_cnt", "there are no scalable or shared contexts");
  object.unless_at_most(endpoint.auth_key_size, 0, "ep_attr.auth_key_size");
}

void check_domain_hints(const fi_domain_attr& domain, const EndpointOffer& offer, Objections& object) {
  object.unless_within(domain.caps, offer.caps, "domain_attr.caps", FI_TYPE_CAPS);
  object.unless(is_traffic_class(domain.tclass), "domain_attr.tclass", kTrafficClasses);
  object.unless_at_most(domain.mr_key_size, sizeof(std::uint64_t), "domain_attr.mr_key_size");
  object.unless_at_most(domain.cq_data_size, sizeof(std::uint64_t), "domain_attr.cq_data_size");
  object.unless_at_most(domain.max_ep_tx_ctx, 1, "domain_attr.max_ep_tx_ctx");
  object.unless_at_most(domain.max_ep_rx_ctx, 1, "domain_attr.max_ep_rx_ctx");
  object.unless_at_most(domain.max_ep_stx_ctx, 0, "domain_attr.max_ep_stx_ctx");
  object.unless_at_most(domain.max_ep_srx_ctx, 0, "domain_attr.max_ep_srx_ctx");
  object.unless_at_most(domain.mr_iov_limit, link::kMaxIovs, "domain_attr.mr_iov_limit");
  object.unless_at_most(domain.auth_key_size, 0, "domain_attr.auth_key_size");
}

void check_device_hints(const Hints& hints, Objections& object) {
  object.unless((hints.all_caps() & FI_ATOMIC) == 0, "caps",
                "FI_HMEM is not offered together with FI_ATOMIC");
  object.unless((hints.domain.mr_mode & FI_MR_HMEM) != 0, "domain_attr.mr_mode", "FI_HMEM needs FI_MR_HMEM");
  const Result<const cuda::Driver*> driver = cuda::Driver::load();
  object.unless(driver.has_value(), "caps: FI_HMEM", driver ? "" : driver.error().message);
}

// aws-ofi-nccl offers EFA's modes and FI_MR_ENDPOINT, as fabtests does, but also asks for a size of key. Its
// threads collide on keys that it chooses itself, so it is answered as a program written for EFA is.
bool is_like_aws_ofi_nccl(const fi_domain_attr& domain) {
  constexpr int kItsModes = FI_MR_LOCAL | FI_MR_ALLOCATED | FI_MR_VIRT_ADDR | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
  return (domain.mr_mode & ~FI_MR_HMEM) == kItsModes && domain.mr_key_size > 0;
}

}  // namespace

Hints::Hints(const fi_info* given) {
  if (given == nullptr) return;
  info = *given;
  if (info.tx_attr != nullptr) tx = *info.tx_attr;
  if (info.rx_attr != nullptr) rx = *info.rx_attr;
  if (info.ep_attr != nullptr) endpoint = *info.ep_attr;
  if (info.domain_attr != nullptr) domain = *info.domain_attr;
  if (info.fabric_attr != nullptr) fabric = *info.fabric_attr;
  is_from_aws_ofi_nccl = is_like_aws_ofi_nccl(domain);
  if (is_from_aws_ofi_nccl) domain.mr_mode &= ~FI_MR_ENDPOINT;
}

Result<> check_hints(const Hints& hints, fi_ep_type type) {
  const EndpointOffer& offer = type == FI_EP_DGRAM ? kDatagramOffer : kReliableOffer;
  Objections object;
  object.unless(hints.endpoint.type == FI_EP_UNSPEC || hints.endpoint.type == type, "ep_attr.type",
                "only FI_EP_RDM and FI_EP_DGRAM are supported");
  if (hints.wants_device_memory() && type != FI_EP_DGRAM) check_device_hints(hints, object);
  object.unless_within(hints.info.caps, offer.caps, "caps", FI_TYPE_CAPS);
  object.unless(hints.info.addr_format == FI_FORMAT_UNSPEC, "addr_format",
                "addresses are opaque (FI_FORMAT_UNSPEC)");
  check_queue_hints(hints.tx, hints.rx, offer, object);
  check_endpoint_hints(hints.endpoint, offer, object);
  check_domain_hints(hints.domain, offer, object);
  return object.verdict();
}

}  // namespace spindrift::provider
