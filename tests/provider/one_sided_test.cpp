#include "provider/node.h"

namespace spindrift::test {
namespace {

TEST_P(Carriers, WritesAndReadsInEveryRegistrationMode) {
  for (const int mode : {0, kBasicMrMode, FI_MR_VIRT_ADDR, FI_MR_PROV_KEY}) {
    Bytes window(kMiB + 16);  // outlives its region
    auto [left, right] = Pair({.mr_mode = mode});
    const std::uint64_t key = fi_mr_key(right.expose(window.data(), window.size(), 77));
    EXPECT_EQ(key == 77, (mode & (kBasicMrMode | FI_MR_PROV_KEY)) == 0);
    const bool by_address = (mode & (kBasicMrMode | FI_MR_VIRT_ADDR)) != 0;
    const std::uint64_t start = 16 + (by_address ? reinterpret_cast<std::uintptr_t>(window.data()) : 0);

    const Bytes sent = make_pattern(kMiB, mode);
    must(fi_writedata(left.endpoint, sent.data(), kMiB, nullptr, 5, 0, start, key, nullptr));
    const fi_cq_tagged_entry landed = right.next();
    EXPECT_TRUE(has_pattern({&window[16], kMiB}, mode));
    EXPECT_EQ(landed.flags, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
    EXPECT_EQ(landed.data, 5U);
    EXPECT_EQ(left.next().flags, FI_RMA | FI_WRITE);

    Bytes fetched(kMiB);
    must(fi_read(left.endpoint, fetched.data(), kMiB, nullptr, 0, start, key, nullptr));
    EXPECT_EQ(left.next().flags, FI_RMA | FI_READ);
    EXPECT_TRUE(has_pattern(fetched, mode));
    EXPECT_TRUE(right.idle());
  }
}

TEST_P(Carriers, ARefusedAccessFailsAtTheInitiatorAndTouchesNothing) {
  auto [left, right] = Pair();
  Bytes window = make_pattern(100, 1);
  right.expose(window.data(), window.size(), 1);
  right.expose(window.data(), window.size(), 2, FI_REMOTE_READ);
  right.close(right.expose(window.data(), window.size(), 3)->fid);
  fid_mr* duplicate = nullptr;
  EXPECT_EQ(fi_mr_reg(right.domain, window.data(), 1, FI_REMOTE_WRITE, 0, 2, 0, &duplicate, nullptr),
            -FI_ENOKEY);

  struct Case {
    std::uint64_t key, address;
    int error;
  };
  Bytes sent(10);
  for (const Case& refused : {Case{1, 91, FI_EACCES}, Case{2, 0, FI_EACCES}, Case{3, 0, FI_EKEYREJECTED}}) {
    must(fi_write(left.endpoint, sent.data(), sent.size(), nullptr, 0, refused.address, refused.key, &sent));
    const fi_cq_err_entry error = left.next_error();
    EXPECT_EQ(error.err, refused.error) << refused.key;
    EXPECT_EQ(error.op_context, &sent);
  }
  must(fi_inject_write(left.endpoint, sent.data(), sent.size(), 0, 0, 9));
  EXPECT_EQ(left.next_error().op_context, nullptr);
  EXPECT_TRUE(has_pattern(window, 1));
}

TEST_P(Carriers, AFencedSendFollowsAScatteredWrite) {
  auto [left, right] = Pair();
  Bytes window(2 * kMiB);
  right.expose(&window[0], kMiB, 1);
  right.expose(&window[kMiB], kMiB, 2);
  Bytes sent = make_pattern(2 * kMiB, 1);
  const iovec iov{sent.data(), sent.size()};
  const std::array<fi_rma_iov, 2> ranges = {{{0, kMiB, 1}, {0, kMiB, 2}}};
  fi_msg_rma call{.msg_iov = &iov, .iov_count = 1, .rma_iov = ranges.data(), .rma_iov_count = 1};
  EXPECT_EQ(fi_writemsg(left.endpoint, &call, 0), -FI_EINVAL);
  call.rma_iov_count = 2;
  must(fi_recv(right.endpoint, nullptr, 0, nullptr, 0, nullptr));
  must(fi_writemsg(left.endpoint, &call, 0));
  const fi_msg flag{};
  must(fi_sendmsg(left.endpoint, &flag, FI_FENCE));
  right.next();
  EXPECT_TRUE(has_pattern(window, 1));
}

// As OpenSHMEM and MPICH's dynamic windows do.
TEST_F(Provider, TheWholeAddressSpaceCanBeOneRegion) {
  auto [left, right] = Pair();
  right.expose(nullptr, SIZE_MAX, 1);
  char target = 0;
  must(fi_write(left.endpoint, "x", 1, nullptr, 0, reinterpret_cast<std::uintptr_t>(&target), 1, nullptr));
  left.next();
  EXPECT_EQ(target, 'x');
}

TEST_P(Carriers, AtomicsActInOrderAndReturnOldValues) {
  auto [left, right] = Pair();
  using Values = std::array<std::int32_t, 2>;
  Values target = {10, 20};
  right.expose(&target, sizeof target, 1);
  const Values operands = {2, 3};
  const Values expected = {24, 0};
  std::array<Values, 3> old{};
  fid_ep* endpoint = left.endpoint;
  must(fi_inject_atomic(endpoint, &operands, 2, 0, 0, 1, FI_INT32, FI_SUM));
  must(fi_fetch_atomic(endpoint, &operands, 2, nullptr, &old[0], nullptr, 0, 0, 1, FI_INT32, FI_PROD,
                       nullptr));
  must(fi_compare_atomic(endpoint, &operands, 2, nullptr, &expected, nullptr, &old[1], nullptr, 0, 0, 1,
                         FI_INT32, FI_CSWAP, nullptr));
  std::array<fi_ioc, 2> results = {{{&old[2][1], 1}, {&old[2][0], 1}}};
  must(fi_fetch_atomicv(endpoint, nullptr, nullptr, 0, results.data(), nullptr, 2, 0, 0, 1, FI_INT32,
                        FI_ATOMIC_READ, nullptr));
  for (int fetches = 0; fetches < 3; ++fetches) EXPECT_EQ(left.next().flags, FI_ATOMIC | FI_READ);
  EXPECT_EQ(old, (std::array<Values, 3>{{{12, 23}, {24, 69}, {69, 2}}}));
}

TEST_F(Provider, InvalidAtomicsAreRefusedAtTheCall) {
  const auto [left, right] = Pair();
  std::size_t count = 0;
  EXPECT_EQ(fi_atomicvalid(left.endpoint, FI_DOUBLE, FI_SUM, &count), 0);
  EXPECT_EQ(count, 512U);
  EXPECT_EQ(fi_atomicvalid(left.endpoint, FI_DOUBLE, FI_BOR, &count), -FI_EOPNOTSUPP);
  EXPECT_EQ(fi_atomicvalid(left.endpoint, FI_INT8, FI_ATOMIC_READ, &count), -FI_EOPNOTSUPP);
  EXPECT_EQ(fi_fetch_atomicvalid(left.endpoint, FI_INT8, FI_CSWAP, &count), -FI_EOPNOTSUPP);
  EXPECT_EQ(fi_compare_atomicvalid(left.endpoint, FI_INT8, FI_SUM, &count), -FI_EOPNOTSUPP);
  fi_atomic_attr attributes{};
  EXPECT_EQ(fi_query_atomic(left.domain, FI_UINT128, FI_MSWAP, &attributes, FI_COMPARE_ATOMIC), 0);
  EXPECT_EQ(attributes.size, 16U);
  EXPECT_EQ(fi_query_atomic(left.domain, FI_VOID, FI_SUM, &attributes, 0), -FI_EOPNOTSUPP);
  for (const std::size_t too_many : {513UL, 1UL << 61}) {
    EXPECT_EQ(fi_atomic(left.endpoint, &count, too_many, nullptr, 0, 0, 1, FI_DOUBLE, FI_SUM, nullptr),
              -FI_EMSGSIZE);
  }
}

TEST_P(Carriers, CountersSeeLocalAndRemoteAccesses) {
  auto [left, right] = Pair({.queue_flags = FI_SELECTIVE_COMPLETION, .counted = FI_WRITE | FI_REMOTE_READ});
  std::array<std::uint64_t, 2> cells{};
  must(fi_mr_bind(right.expose(&cells[0], 8, 1), &right.counter->fid, FI_REMOTE_WRITE));
  right.expose(&cells[1], 8, 2);
  const std::uint64_t one = 1;
  std::uint64_t fetched = 0;
  must(fi_inject_write(left.endpoint, &one, 8, 0, 0, 2));  // not counted there: its region is not bound
  must(fi_read(left.endpoint, &fetched, 8, nullptr, 0, 0, 2, nullptr));
  must(fi_inject_write(left.endpoint, &one, 8, 0, 0, 1));
  must(fi_inject_atomic(left.endpoint, &one, 1, 0, 0, 1, FI_UINT64, FI_SUM));
  must(fi_cntr_wait(left.counter, 3, kPatienceMs));
  EXPECT_EQ(fi_cntr_read(right.counter), 3U);
  EXPECT_EQ(cells[0], 2U);
  EXPECT_EQ(fi_cntr_wait(left.counter, 4, 5), -FI_ETIMEDOUT);

  must(fi_inject_write(left.endpoint, &one, 8, 0, 0, 3));
  left.next_error();
  EXPECT_EQ(fi_cntr_wait(left.counter, 4, kPatienceMs), -FI_EAVAIL);
  EXPECT_EQ(fi_cntr_readerr(left.counter), 1U);
}

}  // namespace
}  // namespace spindrift::test
