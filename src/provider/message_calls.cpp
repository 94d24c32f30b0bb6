// fi_msg(3) and fi_tagged(3). No call uses its descriptors: local memory needs no registration.

#include <optional>
#include <span>

#include "provider/calls.h"
#include "provider/endpoint.h"

namespace spindrift::provider {
namespace {

using ReceiveMode = message::ReceiveRequest::Mode;

// `kind` is FI_MSG or FI_TAGGED.
ssize_t post_send(Endpoint& endpoint, std::uint64_t kind, std::span<const iovec> iovs, std::uint64_t tag,
                  const Transfer& transfer) {
  message::SendRequest request;
  request.iovs = iovs;
  request.tagged = kind == FI_TAGGED;
  request.tag = tag;
  return endpoint.transmit<&message::Messenger::send>(request, kind | FI_SEND, transfer);
}

ssize_t post_untagged_receive(Endpoint& endpoint, std::span<const iovec> iovs, fi_addr_t source,
                              void* context, std::uint64_t flags) {
  if ((flags & (FI_PEEK | FI_CLAIM | FI_DISCARD)) != 0) return -FI_EBADFLAGS;
  message::ReceiveRequest request{.iovs = iovs};
  if ((flags & FI_MULTI_RECV) != 0) {
    if (iovs.size() != 1) return -FI_EINVAL;
    request.mode = ReceiveMode::kMultiReceive;
    request.min_free_bytes = endpoint.min_multi_receive_bytes();
  }
  return endpoint.receive(request, source, context, flags);
}

std::optional<ReceiveMode> tagged_receive_mode(std::uint64_t flags) {
  switch (flags & (FI_PEEK | FI_CLAIM | FI_DISCARD | FI_MULTI_RECV)) {
    case 0:
      return ReceiveMode::kReceive;
    case FI_PEEK:
      return ReceiveMode::kPeek;
    case FI_PEEK | FI_CLAIM:
      return ReceiveMode::kPeekClaim;
    case FI_PEEK | FI_DISCARD:
      return ReceiveMode::kPeekDiscard;
    case FI_CLAIM:
      return ReceiveMode::kClaim;
    case FI_CLAIM | FI_DISCARD:
      return ReceiveMode::kClaimDiscard;
    default:
      return std::nullopt;
  }
}

ssize_t tagged_recvmsg(Endpoint& endpoint, const fi_msg_tagged* call, std::uint64_t flags) {
  const std::optional<ReceiveMode> mode = tagged_receive_mode(flags);
  if (!mode) return -FI_EBADFLAGS;
  if ((flags & FI_CLAIM) != 0 && call->context == nullptr) return -FI_EINVAL;
  message::ReceiveRequest request{.mode = *mode, .tagged = true, .tag = call->tag, .ignore = call->ignore};
  if ((flags & (FI_PEEK | FI_DISCARD)) == 0) request.iovs = {call->msg_iov, call->iov_count};
  return endpoint.receive(request, call->addr, call->context, flags);
}

ssize_t tagged_recvv(Endpoint& endpoint, const iovec* iovs, void** /*descriptors*/, std::size_t count,
                     fi_addr_t source, std::uint64_t tag, std::uint64_t ignore, void* context) {
  message::ReceiveRequest request{.iovs = {iovs, count}, .tagged = true, .tag = tag, .ignore = ignore};
  return endpoint.receive(request, source, context, endpoint.receive_defaults());
}

ssize_t tagged_recv(Endpoint& endpoint, void* buffer, std::size_t size, void* /*descriptor*/,
                    fi_addr_t source, std::uint64_t tag, std::uint64_t ignore, void* context) {
  return tagged_recvv(endpoint, one_buffer(buffer, size).data(), nullptr, 1, source, tag, ignore, context);
}

ssize_t tagged_send(Endpoint& endpoint, const void* buffer, std::size_t size, void* /*descriptor*/,
                    fi_addr_t peer, std::uint64_t tag, void* context) {
  return post_send(endpoint, FI_TAGGED, one_buffer(buffer, size), tag,
                   {peer, context, endpoint.transmit_flags()});
}

ssize_t tagged_sendv(Endpoint& endpoint, const iovec* iovs, void** /*descriptors*/, std::size_t count,
                     fi_addr_t peer, std::uint64_t tag, void* context) {
  return post_send(endpoint, FI_TAGGED, {iovs, count}, tag, {peer, context, endpoint.transmit_flags()});
}

ssize_t tagged_sendmsg(Endpoint& endpoint, const fi_msg_tagged* call, std::uint64_t flags) {
  return post_send(endpoint, FI_TAGGED, {call->msg_iov, call->iov_count}, call->tag,
                   {call->addr, call->context, endpoint.transmit_flags(flags), call->data});
}

ssize_t tagged_inject(Endpoint& endpoint, const void* buffer, std::size_t size, fi_addr_t peer,
                      std::uint64_t tag) {
  return post_send(endpoint, FI_TAGGED, one_buffer(buffer, size), tag,
                   {peer, nullptr, endpoint.inject_flags()});
}

ssize_t tagged_senddata(Endpoint& endpoint, const void* buffer, std::size_t size, void* /*descriptor*/,
                        std::uint64_t data, fi_addr_t peer, std::uint64_t tag, void* context) {
  return post_send(endpoint, FI_TAGGED, one_buffer(buffer, size), tag,
                   {peer, context, endpoint.transmit_flags() | FI_REMOTE_CQ_DATA, data});
}

ssize_t tagged_injectdata(Endpoint& endpoint, const void* buffer, std::size_t size, std::uint64_t data,
                          fi_addr_t peer, std::uint64_t tag) {
  return post_send(endpoint, FI_TAGGED, one_buffer(buffer, size), tag,
                   {peer, nullptr, endpoint.inject_flags() | FI_REMOTE_CQ_DATA, data});
}

ssize_t untagged_recv(Endpoint& endpoint, void* buffer, std::size_t size, void* /*descriptor*/,
                      fi_addr_t source, void* context) {
  return post_untagged_receive(endpoint, one_buffer(buffer, size), source, context,
                               endpoint.receive_defaults());
}

ssize_t untagged_recvv(Endpoint& endpoint, const iovec* iovs, void** /*descriptors*/, std::size_t count,
                       fi_addr_t source, void* context) {
  return post_untagged_receive(endpoint, {iovs, count}, source, context, endpoint.receive_defaults());
}

ssize_t untagged_recvmsg(Endpoint& endpoint, const fi_msg* call, std::uint64_t flags) {
  return post_untagged_receive(endpoint, {call->msg_iov, call->iov_count}, call->addr, call->context, flags);
}

ssize_t untagged_send(Endpoint& endpoint, const void* buffer, std::size_t size, void* /*descriptor*/,
                      fi_addr_t peer, void* context) {
  return post_send(endpoint, FI_MSG, one_buffer(buffer, size), 0, {peer, context, endpoint.transmit_flags()});
}

ssize_t untagged_sendv(Endpoint& endpoint, const iovec* iovs, void** /*descriptors*/, std::size_t count,
                       fi_addr_t peer, void* context) {
  return post_send(endpoint, FI_MSG, {iovs, count}, 0, {peer, context, endpoint.transmit_flags()});
}

ssize_t untagged_sendmsg(Endpoint& endpoint, const fi_msg* call, std::uint64_t flags) {
  return post_send(endpoint, FI_MSG, {call->msg_iov, call->iov_count}, 0,
                   {call->addr, call->context, endpoint.transmit_flags(flags), call->data});
}

ssize_t untagged_inject(Endpoint& endpoint, const void* buffer, std::size_t size, fi_addr_t peer) {
  return post_send(endpoint, FI_MSG, one_buffer(buffer, size), 0, {peer, nullptr, endpoint.inject_flags()});
}

ssize_t untagged_senddata(Endpoint& endpoint, const void* buffer, std::size_t size, void* /*descriptor*/,
                          std::uint64_t data, fi_addr_t peer, void* context) {
  return post_send(endpoint, FI_MSG, one_buffer(buffer, size), 0,
                   {peer, context, endpoint.transmit_flags() | FI_REMOTE_CQ_DATA, data});
}

ssize_t untagged_injectdata(Endpoint& endpoint, const void* buffer, std::size_t size, std::uint64_t data,
                            fi_addr_t peer) {
  return post_send(endpoint, FI_MSG, one_buffer(buffer, size), 0,
                   {peer, nullptr, endpoint.inject_flags() | FI_REMOTE_CQ_DATA, data});
}

}  // namespace

fi_ops_msg untagged_calls = {.size = sizeof(fi_ops_msg),
                             .recv = entry<&untagged_recv>,
                             .recvv = entry<&untagged_recvv>,
                             .recvmsg = entry<&untagged_recvmsg>,
                             .send = entry<&untagged_send>,
                             .sendv = entry<&untagged_sendv>,
                             .sendmsg = entry<&untagged_sendmsg>,
                             .inject = entry<&untagged_inject>,
                             .senddata = entry<&untagged_senddata>,
                             .injectdata = entry<&untagged_injectdata>};

fi_ops_tagged tagged_calls = {.size = sizeof(fi_ops_tagged),
                              .recv = entry<&tagged_recv>,
                              .recvv = entry<&tagged_recvv>,
                              .recvmsg = entry<&tagged_recvmsg>,
                              .send = entry<&tagged_send>,
                              .sendv = entry<&tagged_sendv>,
                              .sendmsg = entry<&tagged_sendmsg>,
                              .inject = entry<&tagged_inject>,
                              .senddata = entry<&tagged_senddata>,
                              .injectdata = entry<&tagged_injectdata>};

}  // namespace spindrift::provider
