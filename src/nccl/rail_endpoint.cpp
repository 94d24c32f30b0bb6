#include "nccl/rail_endpoint.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include <algorithm>

#include "nccl/libfabric.h"

namespace spindrift::nccl {
namespace {

void* context_of(Operation& operation) { return static_cast<fi_context2*>(&operation); }

}  // namespace

RailEndpoint::RailEndpoint(const Domain& domain, std::size_t index, fi_wait_obj wait)
    : fabric_(domain.fabric(index)) {
  fi_cq_attr queue_attributes{.size = static_cast<std::size_t>(domain.setup().settings.queue_entries),
                              .format = FI_CQ_FORMAT_DATA,
                              .wait_obj = wait};
  fid_cq* queue = nullptr;
  check_call(fi_cq_open(domain.rail(index), &queue_attributes, &queue, nullptr),
             "fi_cq_open with OFI_NCCL_CQ_SIZE");
  queue_.reset(queue);
  if (wait == FI_WAIT_FD) check_call(fi_control(&queue->fid, FI_GETWAIT, &wait_descriptor_), "FI_GETWAIT");

  fi_av_attr peer_attributes{};
  fid_av* peers = nullptr;
  check_call(fi_av_open(domain.rail(index), &peer_attributes, &peers, nullptr), "fi_av_open");
  peers_.reset(peers);

  fid_ep* endpoint = nullptr;
  check_call(fi_endpoint(domain.rail(index), domain.device().info_of(index), &endpoint, nullptr),
             "fi_endpoint");
  endpoint_.reset(endpoint);
  check_call(fi_ep_bind(endpoint, &queue->fid, FI_TRANSMIT | FI_RECV), "fi_ep_bind");
  check_call(fi_ep_bind(endpoint, &peers->fid, 0), "fi_ep_bind");
  check_call(fi_enable(endpoint), "fi_enable");
  std::size_t address_bytes = address_.size();
  check_call(fi_getname(&endpoint->fid, address_.data(), &address_bytes), "fi_getname");
}

fi_addr_t RailEndpoint::find_peer(const RailAddress& address) {
  if (const auto known = known_peers_.find(address); known != known_peers_.end()) return known->second;
  fi_addr_t peer = FI_ADDR_NOTAVAIL;
  if (fi_av_insert(peers_.get(), address.data(), 1, &peer, 0, nullptr) != 1)
    throw PluginError(abi::Status::kSystemError, "the provider refuses the peer's address");
  return known_peers_[address] = peer;
}

std::string RailEndpoint::describe_peer(fi_addr_t peer) const {
  std::array<char, 128> text{};
  std::size_t room = text.size() - 1;
  for (const auto& [address, known] : known_peers_) {
    if (known == peer) fi_av_straddr(peers_.get(), address.data(), text.data(), &room);
  }
  return text.data();
}

ssize_t RailEndpoint::post(Operation& operation) {
  const iovec bytes{operation.buffer.bytes.data(), operation.buffer.bytes.size()};
  void* descriptor = operation.buffer ? operation.buffer.region->descriptor(operation.rail) : nullptr;
  ssize_t result = 0;
  if (operation.verb == Work::Verb::kReceive) {
    result = fi_recv(endpoint_.get(), bytes.iov_base, bytes.iov_len, descriptor, FI_ADDR_UNSPEC,
                     context_of(operation));
  } else if (operation.verb == Work::Verb::kTaggedReceive) {
    result = fi_trecv(endpoint_.get(), bytes.iov_base, bytes.iov_len, descriptor, FI_ADDR_UNSPEC,
                      operation.tag, 0, context_of(operation));
  } else if (result = post_send(operation, bytes, &descriptor); result == 0) {
    counters_.bytes += bytes.iov_len;
  }
  counters_.retries += result == -FI_EAGAIN;
  return result;
}

// NCCL may close, and its process exit, as soon as a send is complete: by then the peer must have it.
// A control message is exempt, since the data that answers it proves as much.
ssize_t RailEndpoint::post_send(Operation& operation, const iovec& bytes, void** descriptor) {
  constexpr std::uint64_t kDelivered = FI_COMPLETION | FI_DELIVERY_COMPLETE;
  const auto counted = [](ssize_t result, std::uint64_t& counter) {
    counter += result == 0;
    return result;
  };
  if (operation.verb == Work::Verb::kSend) {
    const fi_msg message{&bytes, descriptor, 1, operation.peer, context_of(operation)};
    return counted(fi_sendmsg(endpoint_.get(), &message, FI_COMPLETION | FI_INJECT_COMPLETE),
                   counters_.control_sends);
  }
  if (operation.verb == Work::Verb::kWrite) {
    const fi_rma_iov target{operation.target.address, bytes.iov_len, operation.target.key};
    const fi_msg_rma message{&bytes,       descriptor, 1, operation.peer, &target, 1, context_of(operation),
                             operation.tag};
    if (operation.tag == 0) return fi_writemsg(endpoint_.get(), &message, kDelivered);
    return counted(fi_writemsg(endpoint_.get(), &message, kDelivered | FI_REMOTE_CQ_DATA), counters_.writes);
  }
  const fi_msg_tagged message{&bytes, descriptor, 1, operation.peer, operation.tag, 0, context_of(operation)};
  const ssize_t result = fi_tsendmsg(endpoint_.get(), &message, kDelivered);
  if (operation.tag == kNoticeTag) return result;
  return counted(result, operation.tag == kEagerTag ? counters_.eager_sends : counters_.tagged_sends);
}

void RailEndpoint::cancel(Operation& operation) { fi_cancel(&endpoint_->fid, context_of(operation)); }

ssize_t RailEndpoint::read(std::span<fi_cq_data_entry> entries) {
  const ssize_t count = fi_cq_read(queue_.get(), entries.data(), entries.size());
  if (count == -FI_EAGAIN) return 0;
  if (count == -FI_EAVAIL) return count;
  check_call(count, "fi_cq_read");
  counters_.largest_batch = std::max<std::uint64_t>(counters_.largest_batch, count);
  return count;
}

RailEndpoint::Error RailEndpoint::read_error() {
  // libfabric 2 has a longer entry than the headers that we may be built with.
  struct {
    fi_cq_err_entry entry;
    std::array<std::uint64_t, 4> later_fields;
  } room{};
  fi_cq_err_entry& entry = room.entry;
  if (fi_cq_readerr(queue_.get(), &entry, 0) != 1) return {};
  std::string text = libfabric().strerror(entry.err);
  if (entry.err_data != nullptr) {
    std::array<char, 256> detail{};
    if (const char* said =
            fi_cq_strerror(queue_.get(), entry.prov_errno, entry.err_data, detail.data(), detail.size()))
      text = said;
  }
  return {static_cast<Operation*>(static_cast<fi_context2*>(entry.op_context)), entry.err, std::move(text)};
}

std::optional<int> RailEndpoint::prepare_to_sleep() {
  fid* queue = &queue_->fid;
  const int result = fi_trywait(fabric_, &queue, 1);
  if (result == -FI_EAGAIN) return std::nullopt;
  check_call(result, "fi_trywait");
  return wait_descriptor_;
}

void RailEndpoint::give_up() {
  if (endpoint_->cm->shutdown != nullptr) fi_shutdown(endpoint_.get(), 0);
}

void RailEndpoint::abandon() {
  [[maybe_unused]] const std::array<void*, 3> left_open = {endpoint_.release(), peers_.release(),
                                                           queue_.release()};
}

std::string RailEndpoint::describe_counters() const {
  return fmt::format(
      "bytes={} tagged_sends={} eager_sends={} control_sends={} writes={} retries={} largest_batch={}",
      counters_.bytes, counters_.tagged_sends, counters_.eager_sends, counters_.control_sends,
      counters_.writes, counters_.retries, counters_.largest_batch);
}

}  // namespace spindrift::nccl
