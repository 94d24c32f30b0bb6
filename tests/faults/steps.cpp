#include "faults/steps.h"

#include <stdexcept>

namespace spindrift::test {

ExtraEndpoint open_endpoint(const Node& node, const Name* earlier) {
  fi_info info = *node.info;
  Name source = earlier != nullptr ? *earlier : Name();
  if (earlier != nullptr) info.src_addr = source.data();
  fid_ep* opened = nullptr;
  must(fi_endpoint(node.domain, &info, &opened, nullptr));
  ExtraEndpoint endpoint(opened);
  must(fi_ep_bind(opened, &node.addresses->fid, 0));
  must(fi_ep_bind(opened, &node.queue->fid, FI_TRANSMIT | FI_RECV));
  must(fi_enable(opened));
  return endpoint;
}

Name name_of(fid_ep& endpoint) {
  Name name{};
  std::size_t size = name.size();
  must(fi_getname(&endpoint.fid, name.data(), &size));
  return name;
}

void send_with(fid_ep& endpoint, fi_addr_t peer, ByteView bytes, std::uint64_t tag, std::uint64_t flags,
               void* context) {
  const iovec piece{const_cast<std::byte*>(bytes.data()), bytes.size()};
  const fi_msg_tagged call{.msg_iov = &piece,
                           .iov_count = 1,
                           .addr = peer,
                           .tag = tag,
                           .context = context != nullptr ? context : piece.iov_base};
  post([&] { return fi_tsendmsg(&endpoint, &call, flags); });
}

void pass_message(const Node& sender, fi_addr_t peer, const Node& receiver, std::uint64_t sequence,
                  std::size_t bytes) {
  const Bytes sent = make_pattern(bytes, sequence);
  Bytes received(bytes);
  must(fi_trecv(receiver.endpoint, received.data(), bytes, nullptr, FI_ADDR_UNSPEC, 0, UINT64_MAX, nullptr));
  send_with(*sender.endpoint, peer, sent, sequence, FI_DELIVERY_COMPLETE);
  const std::uint64_t tag = receiver.next().tag;
  sender.next();
  if (tag != sequence || received != sent) {
    throw std::runtime_error("message " + std::to_string(tag) + " came, damaged or in place of " +
                             std::to_string(sequence));
  }
}

std::uint64_t count_up(const Node& node, fi_addr_t peer, std::uint64_t key) {
  const std::uint64_t one = 1;
  std::uint64_t before = 0;
  must(fi_fetch_atomic(node.endpoint, &one, 1, nullptr, &before, nullptr, peer, 0, key, FI_UINT64, FI_SUM,
                       &before));
  node.next();
  return before;
}

}  // namespace spindrift::test
