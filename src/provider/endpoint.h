#pragma once

#include <mutex>

#include "link/payload.h"
#include "provider/basic_endpoint.h"
#include "runtime/endpoint.h"

namespace spindrift::provider {

// FI_EP_RDM.
class Endpoint final : public BasicEndpoint {
 public:
  Endpoint(Domain& owner, const Hints& hints, std::vector<io::Interface> interfaces, void* context);
  ~Endpoint() { close(); }

  // Fills in the rest of the request and posts it with kPost. `kind` is the flags of its completion.
  template <auto kPost, typename Request>
  ssize_t transmit(Request& request, std::uint64_t kind, const Transfer& transfer);

  ssize_t send(message::SendRequest& request, const Transfer& transfer) {
    return transmit<&message::Messenger::send>(request, (request.tagged ? FI_TAGGED : FI_MSG) | FI_SEND,
                                               transfer);
  }
  ssize_t receive(message::ReceiveRequest& request, const Transfer& transfer);

 private:
  static message::CompletionLevel level_of(std::uint64_t flags);
  // Leaves `stage` null for host memory. Returns zero, or an error.
  static int find_stage(std::span<const iovec> iovs, void* const* descriptors, staging::Stage*& stage);
  static bool lies_on_gpu(std::span<const iovec> iovs);

  Result<std::unique_ptr<runtime::Port>> open_port() override;
  Limits limits() const override;
  void start(runtime::Port& port) override;
  void stop() override { messenger_ = nullptr; }
  void cancel_receive(void* context) override { messenger_->cancel(context); }

  // These need the lock held. An id of kAnyPeer is a failure.
  link::PeerId peer_id(fi_addr_t index) {
    const bool learnt = index < cache_.peers.size() && cache_.peers[index] != link::kAnyPeer;
    return learnt ? cache_.peers[index] : learn_peer(index);
  }
  link::PeerId learn_peer(fi_addr_t index);
  ssize_t after_post(message::PostResult result);

  message::Messenger* messenger_ = nullptr;  // while it is enabled
  runtime::Endpoint* port_ = nullptr;        // valid as long
};

// fi_cq(3) lets a delivered message wait in the provider, and MPICH asks for that level on every send.
inline message::CompletionLevel Endpoint::level_of(std::uint64_t flags) {
  using enum message::CompletionLevel;
  if ((flags & FI_MATCH_COMPLETE) != 0) return kDelivered;
  if ((flags & FI_DELIVERY_COMPLETE) != 0) return kProcessed;
  return (flags & FI_TRANSMIT_COMPLETE) != 0 ? kTransmitted : kBufferReusable;
}

template <auto kPost, typename Request>
ssize_t Endpoint::transmit(Request& request, std::uint64_t kind, const Transfer& transfer) {
  const std::uint64_t flags = transfer.flags;
  if ((flags & (FI_COMMIT_COMPLETE | FI_TRIGGER | FI_MULTICAST)) != 0) return -FI_EBADFLAGS;
  if (request.iovs.size() > link::kMaxIovs) return -FI_EINVAL;
  request.ticket = {.context = transfer.context, .flags = kind | (flags & FI_COMPLETION)};
  request.level = level_of(flags);
  request.inject = (flags & FI_INJECT) != 0;
  request.fence = (flags & FI_FENCE) != 0;
  if ((flags & FI_REMOTE_CQ_DATA) != 0) request.remote_data = transfer.data;
  if (request.inject && link::Payload(request.iovs).size() > message::kMaxInjectBytes) return -FI_EMSGSIZE;
  if (reads(transfer.descriptors)) [[unlikely]] {
    if (const int error = find_stage(request.iovs, transfer.descriptors, request.stage); error != 0)
      return error;
  }
  if (request.inject && domain_->allows_device_memory()) [[unlikely]] {
    if (request.stage != nullptr || lies_on_gpu(request.iovs))
      return refuse(-FI_EOPNOTSUPP, "an inject takes no device memory");
  }

  const std::lock_guard lock(engine_);
  if (messenger_ == nullptr) return -FI_EOPBADSTATE;
  if (const int error = reporter_.transmit().admit(flags); error != 0) return error;
  request.peer = peer_id(transfer.peer);
  if (request.peer == link::kAnyPeer) return -FI_EADDRNOTAVAIL;
  return after_post((messenger_->*kPost)(request));
}

inline ssize_t Endpoint::receive(message::ReceiveRequest& request, const Transfer& transfer) {
  const std::uint64_t flags = transfer.flags | reporter_.receive().forced_flags;
  if ((flags & FI_TRIGGER) != 0) return -FI_EBADFLAGS;
  if (request.iovs.size() > link::kMaxIovs) return -FI_EINVAL;
  if (reads(transfer.descriptors)) [[unlikely]] {
    if (const int error = find_stage(request.iovs, transfer.descriptors, request.stage); error != 0)
      return error;
  }
  request.ticket = {
      .context = transfer.context,
      .flags = FI_RECV | (request.tagged ? FI_TAGGED : FI_MSG) | (flags & (FI_COMPLETION | FI_PEEK))};
  // A claimed message is found by its context alone.
  const bool directed = (caps_ & FI_DIRECTED_RECV) != 0 && transfer.peer != FI_ADDR_UNSPEC &&
                        (flags & (FI_CLAIM | FI_PEEK)) != FI_CLAIM;

  const std::lock_guard lock(engine_);
  if (messenger_ == nullptr) return -FI_EOPBADSTATE;
  if (const int error = reporter_.receive().admit(flags); error != 0) return error;
  if (directed) {
    request.peer = peer_id(transfer.peer);
    if (request.peer == link::kAnyPeer) return -FI_EADDRNOTAVAIL;
  }
  const message::PostResult result = messenger_->receive(request);
  // The entry that a peek leaves makes the next read of the queue a brief one, so the looking is done here.
  // It serves the next peek: MPICH expects no message to appear between its own polls.
  if ((flags & FI_PEEK) != 0) port_->poll(false);
  return after_post(result);
}

inline ssize_t Endpoint::after_post(message::PostResult result) {
  port_->flush();
  if (result == message::PostResult::kPosted) return 0;
  if (result == message::PostResult::kNotClaimed) return -FI_EINVAL;
  if (result == message::PostResult::kPeerTimedOut) return -FI_ETIMEDOUT;
  if (result == message::PostResult::kPeerGone) return -FI_ECONNRESET;
  port_->poll(false);
  return -FI_EAGAIN;
}

}  // namespace spindrift::provider
