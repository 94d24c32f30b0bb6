#include "provider/datagram_endpoint.h"

#include <mutex>

#include "provider/calls.h"
#include "runtime/identity.h"

namespace spindrift::provider {

DatagramEndpoint::DatagramEndpoint(Domain& owner, const Hints& hints, std::vector<io::Interface> interfaces,
                                   void* context)
    : BasicEndpoint({.fid = make_fid<DatagramEndpoint>(FI_CLASS_EP, context),
                     .msg = untagged_calls<DatagramEndpoint>(),
                     .rma = no_calls<fi_ops_rma>(),
                     .tagged = no_calls<fi_ops_tagged>(),
                     .atomic = no_calls<fi_ops_atomic>()},
                    owner, hints, std::move(interfaces)) {}

Result<std::unique_ptr<runtime::Port>> DatagramEndpoint::open_port() {
  return runtime::DatagramPort::open(engine_, settings_, interfaces_, reporter_);
}

BasicEndpoint::Limits DatagramEndpoint::limits() const {
  const std::size_t bytes = runtime::DatagramPort::max_message_bytes(settings_, interfaces_);
  return {.untagged_bytes = bytes, .inject_bytes = bytes};
}

int DatagramEndpoint::check_buffers(std::span<const iovec> iovs, const Transfer& transfer) const {
  if (iovs.size() > link::kMaxIovs) return -FI_EINVAL;
  if (!names_device_memory(transfer.descriptors, iovs.size())) return 0;
  return refuse(-FI_EOPNOTSUPP, "datagrams take no device memory");
}

ssize_t DatagramEndpoint::send(message::SendRequest& request, const Transfer& transfer) {
  if ((transfer.flags & ~(kDatagramTransmitOpFlags | FI_REMOTE_CQ_DATA | FI_MORE)) != 0) return -FI_EBADFLAGS;
  if (const int error = check_buffers(request.iovs, transfer); error != 0) return error;
  request.ticket = {.context = transfer.context,
                    .flags = FI_MSG | FI_SEND | (transfer.flags & FI_COMPLETION)};
  if ((transfer.flags & FI_REMOTE_CQ_DATA) != 0) request.remote_data = transfer.data;

  const std::lock_guard lock(engine_);
  if (port_ == nullptr) return -FI_EOPBADSTATE;
  if (const int error = reporter_.transmit().admit(transfer.flags); error != 0) return error;
  const Address* peer = addresses_->find(transfer.peer);
  if (peer == nullptr) return -FI_EADDRNOTAVAIL;
  if (const Result<> reachable = runtime::check_reach(port_->address(), *peer); !reachable) {
    warn_of_unreachable_peer(reachable.error());
    return -FI_EADDRNOTAVAIL;
  }
  return -port_->send(*peer, request);
}

ssize_t DatagramEndpoint::receive(message::ReceiveRequest& request, const Transfer& transfer) {
  if ((transfer.flags & ~(FI_COMPLETION | FI_MORE)) != 0) return -FI_EBADFLAGS;
  if (const int error = check_buffers(request.iovs, transfer); error != 0) return error;
  const std::uint64_t flags = transfer.flags | reporter_.receive().forced_flags;
  request.ticket = {.context = transfer.context, .flags = FI_MSG | FI_RECV | (flags & FI_COMPLETION)};

  const std::lock_guard lock(engine_);
  if (port_ == nullptr) return -FI_EOPBADSTATE;
  if (const int error = reporter_.receive().admit(flags); error != 0) return error;
  if (port_->posted_receives() == kQueueDepth) return -FI_EAGAIN;
  port_->receive(request);
  return 0;
}

}  // namespace spindrift::provider
