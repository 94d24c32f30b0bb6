#include <cstdlib>

#include "provider/node.h"

namespace spindrift::test {
namespace {

void receive_tagged(const Node& node, Bytes& buffer, std::uint64_t tag, std::uint64_t flags = 0) {
  const iovec iov{buffer.data(), buffer.size()};
  const fi_msg_tagged call{
      .msg_iov = &iov, .iov_count = 1, .addr = FI_ADDR_UNSPEC, .tag = tag, .context = &buffer};
  must(fi_trecvmsg(node.endpoint, &call, flags));
}

void send_tagged(const Node& node, Bytes& buffer, std::uint64_t tag, std::uint64_t flags = 0) {
  const iovec iov{buffer.data(), buffer.size()};
  const fi_msg_tagged call{.msg_iov = &iov, .iov_count = 1, .tag = tag, .context = &buffer};
  must(fi_tsendmsg(node.endpoint, &call, flags));
}

TEST_P(Carriers, MessagesOfEverySizeArriveWithTheirDetails) {
  const auto [left, right] = Pair();
  for (const std::size_t size :
       std::array<std::size_t, 6>{0, 1, 8192, 64 * kKiB, 64 * kKiB + 1, 3 * kMiB + 5}) {
    Bytes sent = make_pattern(size, size);
    Bytes received(size + 1);
    must(fi_trecv(right.endpoint, received.data(), received.size(), nullptr, 0, 0x100, 0xff, &received));
    must(fi_tsenddata(left.endpoint, sent.data(), size, nullptr, ~size, 0, 0x1ab, &sent));

    const fi_cq_tagged_entry departure = left.next();
    EXPECT_EQ(departure.op_context, &sent);
    EXPECT_EQ(departure.flags, FI_TAGGED | FI_SEND);
    fi_addr_t source = 9;
    const fi_cq_tagged_entry arrival = right.next(&source);
    EXPECT_EQ(arrival.op_context, &received);
    EXPECT_EQ(arrival.flags, FI_TAGGED | FI_RECV | FI_REMOTE_CQ_DATA);
    EXPECT_EQ((std::array{arrival.len, arrival.tag, arrival.data, source}),
              (std::array{size, 0x1abUL, ~size, 0UL}));
    EXPECT_TRUE(has_pattern({received.data(), size}, size));
  }
}

TEST_P(Carriers, VectorsAreGatheredAndScattered) {
  const auto [left, right] = Pair();
  Bytes sent = make_pattern(200'000, 1);
  Bytes received(sent.size());
  const std::array<iovec, 9> from = {{{&sent[0], 7}, {nullptr, 0}, {&sent[7], sent.size() - 7}}};
  const std::array<iovec, 2> to = {{{&received[0], 150'000}, {&received[150'000], 50'000}}};
  EXPECT_EQ(fi_sendv(left.endpoint, from.data(), nullptr, 9, 0, nullptr), -FI_EINVAL);
  EXPECT_EQ(fi_inject(left.endpoint, sent.data(), left.info->tx_attr->inject_size + 1, 0), -FI_EMSGSIZE);
  must(fi_sendv(left.endpoint, from.data(), nullptr, 3, 0, nullptr));
  must(fi_recvv(right.endpoint, to.data(), nullptr, 2, 0, nullptr));
  EXPECT_EQ(right.next().flags, FI_MSG | FI_RECV);
  EXPECT_EQ(left.next().flags, FI_MSG | FI_SEND);
  EXPECT_TRUE(has_pattern(received, 1));
}

TEST_P(Carriers, InjectsArriveInOrderAndMakeNoEntry) {
  const Pair pair;
  constexpr std::uint64_t kCount = 5000;
  for (std::uint64_t number = 0; number < kCount; ++number) {
    post([&] { return fi_tinjectdata(pair.left.endpoint, &number, sizeof number, number, 0, 7); });
  }
  for (std::uint64_t number = 0; number < kCount; ++number) {
    std::uint64_t received = 0;
    must(fi_trecv(pair.right.endpoint, &received, sizeof received, nullptr, 0, 7, 0, nullptr));
    ASSERT_EQ(pair.right.next().data, number);
    ASSERT_EQ(received, number);
  }
  EXPECT_TRUE(pair.left.idle());
}

TEST_F(Provider, TheSourceMattersOnlyWithDirectedReceives) {
  for (const bool directed : {true, false}) {
    const auto [left, right] = Pair({.caps = FI_MSG | (directed ? FI_DIRECTED_RECV : 0)});
    std::array<char, 2> buffers{};
    must(fi_recv(right.endpoint, &buffers[0], 1, nullptr, right.insert(right.name()), nullptr));
    must(fi_recv(right.endpoint, &buffers[1], 1, nullptr, 0, nullptr));
    must(fi_inject(left.endpoint, "x", 1, 0));
    right.next();
    EXPECT_EQ(buffers[directed ? 1 : 0], 'x');
  }
}

TEST_P(Carriers, PeekClaimAndDiscard) {
  const auto [left, right] = Pair();
  Bytes received(100);
  receive_tagged(right, received, 1, FI_PEEK);
  const fi_cq_err_entry nothing = right.next_error();
  EXPECT_EQ(nothing.err, FI_ENOMSG);
  EXPECT_EQ(nothing.op_context, &received);

  for (std::uint64_t number = 0; number < 4; ++number) {
    Bytes sent = make_pattern(97 + number, number);
    send_tagged(left, sent, 1, FI_DELIVERY_COMPLETE);
    left.next();
  }
  const auto length_after = [&, &node = right](std::uint64_t flags) {
    receive_tagged(node, received, 1, flags);
    return node.next().len;
  };
  EXPECT_EQ(length_after(FI_PEEK), 97U);
  length_after(FI_PEEK | FI_DISCARD);
  EXPECT_EQ(length_after(FI_PEEK | FI_CLAIM), 98U);
  length_after(FI_CLAIM | FI_DISCARD);
  EXPECT_EQ(length_after(FI_PEEK | FI_CLAIM), 99U);
  EXPECT_EQ(length_after(0), 100U);
  EXPECT_EQ(length_after(FI_CLAIM), 99U);
  EXPECT_TRUE(has_pattern({received.data(), 99}, 2));
  const fi_msg_tagged unclaimed{.context = &received};
  EXPECT_EQ(fi_trecvmsg(right.endpoint, &unclaimed, FI_CLAIM), -FI_EINVAL);
}

TEST_P(Carriers, SelectiveCompletionHidesSuccessesButNoFailure) {
  const auto [left, right] = Pair({.queue_flags = FI_SELECTIVE_COMPLETION, .counted = FI_RECV});
  Bytes sent = make_pattern(100, 1);
  Bytes whole(100);
  Bytes short_one(60);
  receive_tagged(right, whole, 1);
  receive_tagged(right, short_one, 2);
  send_tagged(left, sent, 1);
  send_tagged(left, sent, 2, FI_COMPLETION);
  left.next();
  EXPECT_TRUE(left.idle());

  const fi_cq_err_entry error = right.next_error();
  EXPECT_EQ(error.err, FI_ETRUNC);
  EXPECT_EQ(error.op_context, &short_one);
  EXPECT_EQ((std::array{error.len, error.olen, error.tag}), (std::array{60UL, 40UL, 2UL}));
  EXPECT_TRUE(has_pattern(whole, 1) && has_pattern(short_one, 1));
  EXPECT_EQ(fi_cntr_read(right.counter), 1U);
  EXPECT_EQ(fi_cntr_readerr(right.counter), 1U);

  std::uint64_t defaults = FI_TRANSMIT | FI_COMPLETION;
  must(fi_control(&left.endpoint->fid, FI_SETOPSFLAG, &defaults));
  must(fi_send(left.endpoint, "", 0, nullptr, 0, &defaults));
  EXPECT_EQ(left.next().op_context, &defaults);
}

TEST_F(Provider, ACancelledReceiveEndsWithAnErrorEntry) {
  const Node node;
  Bytes buffer(8);
  receive_tagged(node, buffer, 1);
  must(fi_cancel(&node.endpoint->fid, &buffer));
  EXPECT_EQ(fi_cq_read(node.queue, nullptr, 0), -FI_EAVAIL);
  fi_cq_err_entry error{.err_data = reinterpret_cast<void*>(1), .err_data_size = 1000};  // as if never set
  ASSERT_EQ(fi_cq_readerr(node.queue, &error, 0), 1);
  EXPECT_EQ(error.err, FI_ECANCELED);
  EXPECT_EQ(error.op_context, &buffer);
  EXPECT_EQ(fi_cq_readerr(node.queue, &error, 0), -FI_EAGAIN);
}

TEST_F(Provider, AnErrorsTextGoesToTheCallersBufferOnlyIfItOffersOne) {
  const auto [left, right] = Pair();
  const auto truncate = [&, &left = left, &right = right](void* data, std::size_t size) {
    Bytes received(1);
    receive_tagged(right, received, 1);
    must(fi_tinject(left.endpoint, "ab", 2, 0, 1));
    post([&] { return fi_cq_read(right.queue, nullptr, 0) == -FI_EAVAIL ? 0 : -FI_EAGAIN; });
    fi_cq_err_entry error{.err_data = data, .err_data_size = size};
    EXPECT_EQ(fi_cq_readerr(right.queue, &error, 0), 1);
    return error;
  };
  std::array<char, 16> text{};
  text.fill('#');
  const fi_cq_err_entry offered = truncate(text.data(), 12);
  EXPECT_EQ(offered.err_data, text.data());
  EXPECT_EQ(offered.err_data_size, 12U);
  EXPECT_EQ(std::string(text.data(), text.size()), std::string("the message\0####", 16));

  for (const auto& [data, size] :
       {std::pair<void*, std::size_t>{reinterpret_cast<void*>(1), 100}, {text.data(), SIZE_MAX / 3}}) {
    const fi_cq_err_entry unset = truncate(data, size);
    EXPECT_NE(unset.err_data, data);
    EXPECT_EQ(std::strlen(static_cast<const char*>(unset.err_data)) + 1, unset.err_data_size);
  }
}

TEST_F(Provider, MemoryOfADeviceIsRefused) {
  const Node node;
  Bytes memory(8);
  const iovec iov{memory.data(), memory.size()};
  const fi_mr_attr attributes{.mr_iov = &iov, .iov_count = 1, .access = FI_SEND, .iface = FI_HMEM_ZE};
  fid_mr* region = nullptr;
  EXPECT_EQ(fi_mr_regattr(node.domain, &attributes, 0, &region), -FI_ENOSYS);
}

TEST_P(Carriers, MatchCompletionWaitsForTheReceive) {
  const auto [left, right] = Pair();
  Bytes matched(10);
  Bytes transmitted(10);
  send_tagged(left, matched, 1, FI_MATCH_COMPLETE);
  send_tagged(left, transmitted, 2, FI_TRANSMIT_COMPLETE);
  EXPECT_EQ(left.next().op_context, &transmitted);
  EXPECT_TRUE(left.idle());
  Bytes received(10);
  receive_tagged(right, received, 1);
  EXPECT_EQ(left.next().op_context, &matched);
}

TEST_P(Carriers, AMultiReceiveBufferTakesMessagesUntilItIsNearlyFull) {
  const auto [left, right] = Pair();
  const std::size_t min_free = 200;
  must(fi_setopt(&right.endpoint->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &min_free, sizeof min_free));
  Bytes buffer(3 * 128 + 150);
  const iovec iov{buffer.data(), buffer.size()};
  const fi_msg call{.msg_iov = &iov, .iov_count = 1, .addr = FI_ADDR_UNSPEC, .context = &buffer};
  must(fi_recvmsg(right.endpoint, &call, FI_MULTI_RECV));
  for (std::uint64_t number = 0; number < 3; ++number) {
    must(fi_inject(left.endpoint, make_pattern(128, number).data(), 128, 0));
    const fi_cq_tagged_entry entry = right.next();
    EXPECT_EQ(entry.flags, FI_MSG | FI_RECV | (number == 2 ? FI_MULTI_RECV : 0));
    ASSERT_EQ(entry.buf, &buffer[128 * number]);
    EXPECT_TRUE(has_pattern({&buffer[128 * number], entry.len}, number));
  }
}

TEST_P(Carriers, ASendToAClosedPeerFailsAndNamesIt) {
  setenv("FI_SPINDRIFT_PEER_TIMEOUT", "200ms", 1);
  auto [left, right] = Pair();
  std::array<char, 64> text{};
  std::size_t size = text.size();
  const std::string peer = fi_av_straddr(left.addresses, right.name().data(), text.data(), &size);
  right.close(right.endpoint->fid);

  Bytes sent(kMiB);
  send_tagged(left, sent, 1);
  const fi_cq_err_entry error = left.next_error();
  EXPECT_TRUE(error.err == FI_ETIMEDOUT || error.err == FI_ECONNRESET) << error.err;
  EXPECT_EQ(error.op_context, &sent);
  const std::string explanation = fi_cq_strerror(left.queue, error.prov_errno, error.err_data, nullptr, 0);
  EXPECT_NE(explanation.find(peer.substr(peer.find("127."))), std::string::npos) << explanation;
}

TEST_P(Carriers, ShutdownDiscardsWhatIsOpenWithoutWaiting) {
  setenv("FI_SPINDRIFT_UNEXPECTED_BYTES", "0", 1);
  const auto [left, right] = Pair();
  Bytes large(kMiB);
  Bytes nothing;
  send_tagged(left, large, 1);
  send_tagged(left, nothing, 2, FI_DELIVERY_COMPLETE);
  ASSERT_EQ(left.next().op_context, &nothing);
  // Past the receiver's credit, these are complete and yet wait here for their receives.
  const Bytes small(8 * kKiB);
  for (int count = 0; count < 64; ++count)
    post([&] { return fi_inject(left.endpoint, small.data(), small.size(), 0); });

  testing::internal::CaptureStderr();
  EXPECT_EQ(fi_shutdown(left.endpoint, 0), 0);
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "") << "it lingered until it ran out of time";
  EXPECT_TRUE(left.idle());
  EXPECT_EQ(fi_inject(left.endpoint, "", 0, 0), -FI_EOPBADSTATE);
  EXPECT_EQ(fi_enable(left.endpoint), -FI_EOPBADSTATE);
  receive_tagged(right, large, 1);
  EXPECT_EQ(right.next_error().err, FI_ECONNRESET);
}

}  // namespace
}  // namespace spindrift::test
