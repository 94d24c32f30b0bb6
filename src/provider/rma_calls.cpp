// fi_rma(3). `kDirection` is FI_READ or FI_WRITE.

#include <algorithm>
#include <array>
#include <span>

#include "provider/calls.h"
#include "provider/endpoint.h"

namespace spindrift::provider {
namespace {

template <std::uint64_t kDirection>
ssize_t post_rma(Endpoint& endpoint, std::span<const iovec> iovs,
                 std::span<const message::RemoteRange> remote, Transfer transfer) {
  message::RmaRequest request;
  request.iovs = iovs;
  request.remote = remote;
  if constexpr (kDirection == FI_READ) {
    transfer.flags &= ~(FI_INJECT | FI_REMOTE_CQ_DATA);
    return endpoint.transmit<&message::Messenger::read>(request, FI_RMA | FI_READ, transfer);
  } else {
    return endpoint.transmit<&message::Messenger::write>(request, FI_RMA | FI_WRITE, transfer);
  }
}

template <std::uint64_t kDirection>
ssize_t post_rma_at(Endpoint& endpoint, std::span<const iovec> iovs, std::uint64_t address, std::uint64_t key,
                    const Transfer& transfer) {
  const message::RemoteRange range{.key = key, .address = address, .bytes = link::Payload(iovs).size()};
  return post_rma<kDirection>(endpoint, iovs, {&range, 1}, transfer);
}

template <std::uint64_t kDirection>
ssize_t rma_buffer(Endpoint& endpoint, const void* buffer, std::size_t size, void* descriptor, fi_addr_t peer,
                   std::uint64_t address, std::uint64_t key, void* context) {
  return post_rma_at<kDirection>(endpoint, one_buffer(buffer, size), address, key,
                                 {peer, context, endpoint.transmit_flags(), 0, &descriptor});
}

template <std::uint64_t kDirection>
ssize_t rma_vector(Endpoint& endpoint, const iovec* iovs, void** descriptors, std::size_t count,
                   fi_addr_t peer, std::uint64_t address, std::uint64_t key, void* context) {
  return post_rma_at<kDirection>(endpoint, {iovs, count}, address, key,
                                 {peer, context, endpoint.transmit_flags(), 0, descriptors});
}

template <std::uint64_t kDirection>
ssize_t rma_message(Endpoint& endpoint, const fi_msg_rma* call, std::uint64_t flags) {
  std::array<message::RemoteRange, message::kMaxRemoteIovs> ranges;
  if (call->rma_iov_count > ranges.size()) return -FI_EINVAL;
  const std::span iovs(call->msg_iov, call->iov_count);
  std::uint64_t uncovered = link::Payload(iovs).size();
  // The remote ranges may offer more room than the local buffers fill.
  for (std::size_t index = 0; index < call->rma_iov_count; ++index) {
    const fi_rma_iov& range = call->rma_iov[index];
    ranges[index] = {.key = range.key, .address = range.addr, .bytes = std::min(range.len, uncovered)};
    uncovered -= ranges[index].bytes;
  }
  if (uncovered > 0) return -FI_EINVAL;
  return post_rma<kDirection>(
      endpoint, iovs, {ranges.data(), call->rma_iov_count},
      {call->addr, call->context, endpoint.transmit_flags(flags), call->data, call->desc});
}

ssize_t rma_inject(Endpoint& endpoint, const void* buffer, std::size_t size, fi_addr_t peer,
                   std::uint64_t address, std::uint64_t key) {
  return post_rma_at<FI_WRITE>(endpoint, one_buffer(buffer, size), address, key,
                               {peer, nullptr, endpoint.inject_flags()});
}

ssize_t rma_writedata(Endpoint& endpoint, const void* buffer, std::size_t size, void* descriptor,
                      std::uint64_t data, fi_addr_t peer, std::uint64_t address, std::uint64_t key,
                      void* context) {
  return post_rma_at<FI_WRITE>(
      endpoint, one_buffer(buffer, size), address, key,
      {peer, context, endpoint.transmit_flags() | FI_REMOTE_CQ_DATA, data, &descriptor});
}

ssize_t rma_injectdata(Endpoint& endpoint, const void* buffer, std::size_t size, std::uint64_t data,
                       fi_addr_t peer, std::uint64_t address, std::uint64_t key) {
  return post_rma_at<FI_WRITE>(endpoint, one_buffer(buffer, size), address, key,
                               {peer, nullptr, endpoint.inject_flags() | FI_REMOTE_CQ_DATA, data});
}

}  // namespace

fi_ops_rma rma_calls = {.size = sizeof(fi_ops_rma),
                        .read = entry<&rma_buffer<FI_READ>>,
                        .readv = entry<&rma_vector<FI_READ>>,
                        .readmsg = entry<&rma_message<FI_READ>>,
                        .write = entry<&rma_buffer<FI_WRITE>>,
                        .writev = entry<&rma_vector<FI_WRITE>>,
                        .writemsg = entry<&rma_message<FI_WRITE>>,
                        .inject = entry<&rma_inject>,
                        .writedata = entry<&rma_writedata>,
                        .injectdata = entry<&rma_injectdata>};

}  // namespace spindrift::provider
