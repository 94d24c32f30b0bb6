#pragma once

#include <rdma/fi_endpoint.h>

#include <memory>
#include <mutex>

#include "base/intrusive_list.h"
#include "link/payload.h"
#include "provider/address_vector.h"
#include "provider/attributes.h"
#include "provider/domain.h"
#include "provider/hints.h"
#include "provider/reporter.h"

namespace spindrift::provider {

// What every outgoing call says, apart from its buffers.
struct Transfer {
  fi_addr_t peer = FI_ADDR_UNSPEC;
  void* context = nullptr;
  std::uint64_t flags = 0;  // from one of the Endpoint's *_flags()
  std::uint64_t data = 0;   // sent with FI_REMOTE_CQ_DATA
};

class Endpoint : public fid_ep, public Resource, public ListHook<> {
 public:
  using Handle = fid_ep;

  static int open(Domain& owner, fi_info* info, fid_ep** opened, void* context);
  Endpoint(Domain& owner, const Hints& hints, std::vector<io::Interface> interfaces, void* context);
  ~Endpoint();

  // At exit: endpoints that were left open still deliver what they completed, and write their counters.
  static void shut_down_all();

  int bind(struct fid& other, std::uint64_t flags);
  int control(int command, void* argument);

  // The flags of a call that takes none, of one that takes them, and of an inject.
  std::uint64_t transmit_flags() const { return transmit_flags(transmit_defaults_); }
  std::uint64_t transmit_flags(std::uint64_t given) const {
    const std::uint64_t level = (given & kCompletionLevels) != 0 ? 0 : transmit_defaults_ & kCompletionLevels;
    return given | level | reporter_.transmit().forced_flags;
  }
  std::uint64_t inject_flags() const { return FI_INJECT | (transmit_defaults_ & kCompletionLevels); }
  std::uint64_t receive_defaults() const { return receive_defaults_; }
  std::size_t min_multi_receive_bytes() const { return min_multi_receive_bytes_; }

  // Fills in the rest of the request and posts it with kPost. `kind` is the flags of its completion.
  template <auto kPost, typename Request>
  ssize_t transmit(Request& request, std::uint64_t kind, const Transfer& transfer);

  ssize_t receive(message::ReceiveRequest& request, fi_addr_t source, void* context, std::uint64_t flags);

 private:
  static message::CompletionLevel level_of(std::uint64_t flags);

  int open_port();
  int enable();
  void shut_down();
  int abandon(std::uint64_t flags);
  int get_name(void* address, std::size_t* size);
  ssize_t cancel(void* context);

  // In endpoint_options.cpp.
  int control_op_flags(int command, std::uint64_t& flags);
  int get_option(int level, int name, void* value, std::size_t* size);
  int set_option(int level, int name, const void* value, std::size_t size);

  // These need the lock held. An id of kAnyPeer is a failure.
  link::PeerId peer_id(fi_addr_t index) {
    const bool learnt = index < cache_.peers.size() && cache_.peers[index] != link::kAnyPeer;
    return learnt ? cache_.peers[index] : learn_peer(index);
  }
  link::PeerId learn_peer(fi_addr_t index);
  ssize_t after_post(message::PostResult result);

  Use<Domain> domain_;
  runtime::Engine& engine_;
  message::Messenger* messenger_ = nullptr;  // while it is enabled
  std::unique_ptr<runtime::Endpoint> port_;  // opened when it is enabled, or asked for its name
  PeerCache cache_;
  std::uint64_t caps_;
  std::uint64_t transmit_defaults_;
  std::uint64_t receive_defaults_;
  std::size_t min_multi_receive_bytes_ = 64;
  Reporter reporter_;
  Use<AddressVector> addresses_;
  runtime::Settings settings_;
  std::vector<io::Interface> interfaces_;
  bool is_shut_down_ = false;
  bool warned_of_unreachable_peer_ = false;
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

  const std::lock_guard lock(engine_);
  if (messenger_ == nullptr) return -FI_EOPBADSTATE;
  if (const int error = reporter_.transmit().admit(flags); error != 0) return error;
  request.peer = peer_id(transfer.peer);
  if (request.peer == link::kAnyPeer) return -FI_EADDRNOTAVAIL;
  return after_post((messenger_->*kPost)(request));
}

inline ssize_t Endpoint::receive(message::ReceiveRequest& request, fi_addr_t source, void* context,
                                 std::uint64_t flags) {
  if ((flags & FI_TRIGGER) != 0) return -FI_EBADFLAGS;
  if (request.iovs.size() > link::kMaxIovs) return -FI_EINVAL;
  flags |= reporter_.receive().forced_flags;
  request.ticket = {
      .context = context,
      .flags = FI_RECV | (request.tagged ? FI_TAGGED : FI_MSG) | (flags & (FI_COMPLETION | FI_PEEK))};
  // A claimed message is found by its context alone.
  const bool directed = (caps_ & FI_DIRECTED_RECV) != 0 && source != FI_ADDR_UNSPEC &&
                        (flags & (FI_CLAIM | FI_PEEK)) != FI_CLAIM;

  const std::lock_guard lock(engine_);
  if (messenger_ == nullptr) return -FI_EOPBADSTATE;
  if (const int error = reporter_.receive().admit(flags); error != 0) return error;
  if (directed) {
    request.peer = peer_id(source);
    if (request.peer == link::kAnyPeer) return -FI_EADDRNOTAVAIL;
  }
  // The entry that a peek leaves makes the next read of the queue a brief one, so the looking is done here.
  if ((flags & FI_PEEK) != 0) port_->poll(false);
  return after_post(messenger_->receive(request));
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
