// fi_msg(3) and fi_tagged(3). The untagged calls serve both types of endpoint.

#include <optional>
#include <span>

#include "provider/calls.h"
#include "provider/datagram_endpoint.h"
#include "provider/endpoint.h"

namespace spindrift::provider {
namespace {

using ReceiveMode = message::ReceiveRequest::Mode;

template <typename AnyEndpoint>
ssize_t post_untagged_send(AnyEndpoint& endpoint, std::span<const iovec> iovs, const Transfer& transfer) {
  message::SendRequest request;
  request.iovs = iovs;
  return endpoint.send(request, transfer);
}

ssize_t post_tagged_send(Endpoint& endpoint, std::span<const iovec> iovs, std::uint64_t tag,
                         const Transfer& transfer) {
  message::SendRequest request;
  request.iovs = iovs;
  request.tagged = true;
  request.tag = tag;
  return endpoint.send(request, transfer);
}

template <typename AnyEndpoint>
ssize_t post_untagged_receive(AnyEndpoint& endpoint, std::span<const iovec> iovs, const Transfer& transfer) {
  if ((transfer.flags & (FI_PEEK | FI_CLAIM | FI_DISCARD)) != 0) return -FI_EBADFLAGS;
  message::ReceiveRequest request{.iovs = iovs};
  if ((transfer.flags & FI_MULTI_RECV) != 0) {
    if (iovs.size() != 1) return -FI_EINVAL;
    request.mode = ReceiveMode::kMultiReceive;
    request.min_free_bytes = endpoint.min_multi_receive_bytes();
  }
  return endpoint.receive(request, transfer);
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
  return endpoint.receive(request, {call->addr, call->context, flags, 0, call->desc});
}

ssize_t tagged_recvv(Endpoint& endpoint, const iovec* iovs, void** descriptors, std::size_t count,
                     fi_addr_t source, std::uint64_t tag, std::uint64_t ignore, void* context) {
  message::ReceiveRequest request{.iovs = {iovs, count}, .tagged = true, .tag = tag, .ignore = ignore};
  return endpoint.receive(request, {source, context, endpoint.receive_defaults(), 0, descriptors});
}

ssize_t tagged_recv(Endpoint& endpoint, void* buffer, std::size_t size, void* descriptor, fi_addr_t source,
                    std::uint64_t tag, std::uint64_t ignore, void* context) {
  return tagged_recvv(endpoint, one_buffer(buffer, size).data(), &descriptor, 1, source, tag, ignore,
                      context);
}

ssize_t tagged_send(Endpoint& endpoint, const void* buffer, std::size_t size, void* descriptor,
                    fi_addr_t peer, std::uint64_t tag, void* context) {
  return post_tagged_send(endpoint, one_buffer(buffer, size), tag,
                          {peer, context, endpoint.transmit_flags(), 0, &descriptor});
}

ssize_t tagged_sendv(Endpoint& endpoint, const iovec* iovs, void** descriptors, std::size_t count,
                     fi_addr_t peer, std::uint64_t tag, void* context) {
  return post_tagged_send(endpoint, {iovs, count}, tag,
                          {peer, context, endpoint.transmit_flags(), 0, descriptors});
}

ssize_t tagged_sendmsg(Endpoint& endpoint, const fi_msg_tagged* call, std::uint64_t flags) {
  return post_tagged_send(
      endpoint, {call->msg_iov, call->iov_count}, call->tag,
      {call->addr, call->context, endpoint.transmit_flags(flags), call->data, call->desc});
}

ssize_t tagged_inject(Endpoint& endpoint, const void* buffer, std::size_t size, fi_addr_t peer,
                      std::uint64_t tag) {
  return post_tagged_send(endpoint, one_buffer(buffer, size), tag, {peer, nullptr, endpoint.inject_flags()});
}

ssize_t tagged_senddata(Endpoint& endpoint, const void* buffer, std::size_t size, void* descriptor,
                        std::uint64_t data, fi_addr_t peer, std::uint64_t tag, void* context) {
  return post_tagged_send(endpoint, one_buffer(buffer, size), tag,
                          {peer, context, endpoint.transmit_flags() | FI_REMOTE_CQ_DATA, data, &descriptor});
}

ssize_t tagged_injectdata(Endpoint& endpoint, const void* buffer, std::size_t size, std::uint64_t data,
                          fi_addr_t peer, std::uint64_t tag) {
  return post_tagged_send(endpoint, one_buffer(buffer, size), tag,
                          {peer, nullptr, endpoint.inject_flags() | FI_REMOTE_CQ_DATA, data});
}

template <typename AnyEndpoint>
ssize_t untagged_recv(AnyEndpoint& endpoint, void* buffer, std::size_t size, void* descriptor,
                      fi_addr_t source, void* context) {
  return post_untagged_receive(endpoint, one_buffer(buffer, size),
                               {source, context, endpoint.receive_defaults(), 0, &descriptor});
}

template <typename AnyEndpoint>
ssize_t untagged_recvv(AnyEndpoint& endpoint, const iovec* iovs, void** descriptors, std::size_t count,
                       fi_addr_t source, void* context) {
  return post_untagged_receive(endpoint, {iovs, count},
                               {source, context, endpoint.receive_defaults(), 0, descriptors});
}

template <typename AnyEndpoint>
ssize_t untagged_recvmsg(AnyEndpoint& endpoint, const fi_msg* call, std::uint64_t flags) {
  return post_untagged_receive(endpoint, {call->msg_iov, call->iov_count},
                               {call->addr, call->context, flags, 0, call->desc});
}

template <typename AnyEndpoint>
ssize_t untagged_send(AnyEndpoint& endpoint, const void* buffer, std::size_t size, void* descriptor,
                      fi_addr_t peer, void* context) {
  return post_untagged_send(endpoint, one_buffer(buffer, size),
                            {peer, context, endpoint.transmit_flags(), 0, &descriptor});
}

template <typename AnyEndpoint>
ssize_t untagged_sendv(AnyEndpoint& endpoint, const iovec* iovs, void** descriptors, std::size_t count,
                       fi_addr_t peer, void* context) {
  return post_untagged_send(endpoint, {iovs, count},
                            {peer, context, endpoint.transmit_flags(), 0, descriptors});
}

template <typename AnyEndpoint>
ssize_t untagged_sendmsg(AnyEndpoint& endpoint, const fi_msg* call, std::uint64_t flags) {
  return post_untagged_send(
      endpoint, {call->msg_iov, call->iov_count},
      {call->addr, call->context, endpoint.transmit_flags(flags), call->data, call->desc});
}

template <typename AnyEndpoint>
ssize_t untagged_inject(AnyEndpoint& endpoint, const void* buffer, std::size_t size, fi_addr_t peer) {
  return post_untagged_send(endpoint, one_buffer(buffer, size), {peer, nullptr, endpoint.inject_flags()});
}

template <typename AnyEndpoint>
ssize_t untagged_senddata(AnyEndpoint& endpoint, const void* buffer, std::size_t size, void* descriptor,
                          std::uint64_t data, fi_addr_t peer, void* context) {
  return post_untagged_send(
      endpoint, one_buffer(buffer, size),
      {peer, context, endpoint.transmit_flags() | FI_REMOTE_CQ_DATA, data, &descriptor});
}

template <typename AnyEndpoint>
ssize_t untagged_injectdata(AnyEndpoint& endpoint, const void* buffer, std::size_t size, std::uint64_t data,
                            fi_addr_t peer) {
  return post_untagged_send(endpoint, one_buffer(buffer, size),
                            {peer, nullptr, endpoint.inject_flags() | FI_REMOTE_CQ_DATA, data});
}

}  // namespace

template <typename AnyEndpoint>
fi_ops_msg* untagged_calls() {
  static fi_ops_msg calls = {.size = sizeof(fi_ops_msg),
                             .recv = entry<&untagged_recv<AnyEndpoint>>,
                             .recvv = entry<&untagged_recvv<AnyEndpoint>>,
                             .recvmsg = entry<&untagged_recvmsg<AnyEndpoint>>,
                             .send = entry<&untagged_send<AnyEndpoint>>,
                             .sendv = entry<&untagged_sendv<AnyEndpoint>>,
                             .sendmsg = entry<&untagged_sendmsg<AnyEndpoint>>,
                             .inject = entry<&untagged_inject<AnyEndpoint>>,
                             .senddata = entry<&untagged_senddata<AnyEndpoint>>,
                             .injectdata = entry<&untagged_injectdata<AnyEndpoint>>};
  return &calls;
}
template fi_ops_msg* untagged_calls<Endpoint>();
template fi_ops_msg* untagged_calls<DatagramEndpoint>();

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
