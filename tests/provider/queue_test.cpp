#include <poll.h>

#include <cstring>

#include "provider/node.h"

namespace spindrift::test {
namespace {

bool becomes_readable(fid& object, int timeout_ms) {
  pollfd wait{.events = POLLIN};
  must(fi_control(&object, FI_GETWAIT, &wait.fd));
  return poll(&wait, 1, timeout_ms) == 1;
}

TEST_F(Provider, EachFormatFillsItsOwnEntryAndNoMore) {
  const std::pair<fi_cq_format, std::size_t> formats[] = {{FI_CQ_FORMAT_CONTEXT, sizeof(fi_cq_entry)},
                                                          {FI_CQ_FORMAT_MSG, sizeof(fi_cq_msg_entry)},
                                                          {FI_CQ_FORMAT_DATA, sizeof(fi_cq_data_entry)},
                                                          {FI_CQ_FORMAT_TAGGED, sizeof(fi_cq_tagged_entry)}};
  for (const auto& [format, size] : formats) {
    const Node node({.format = format});
    node.insert(node.name());
    char received = 0;
    const fi_cq_tagged_entry whole{&received, FI_TAGGED | FI_RECV | FI_REMOTE_CQ_DATA, 1, &received, 6, 7};
    Bytes expected(3 * sizeof whole);
    for (std::size_t entry = 0; entry < 2; ++entry) {
      must(fi_trecv(node.endpoint, &received, 1, nullptr, 0, 7, 0, &received));
      must(fi_tinjectdata(node.endpoint, "x", 1, 6, 0, 7));
      std::memcpy(&expected[entry * size], &whole, size);
    }
    Bytes entries(expected.size());
    EXPECT_EQ(fi_cq_read(node.queue, entries.data(), 3), 2);
    EXPECT_TRUE(entries == expected) << format;
  }
}

TEST_P(Carriers, AFullQueuePushesBackAndLosesNothing) {
  const auto [left, right] = Pair({.queue_size = 4});
  std::array<std::uint64_t, 50> received{};
  for (std::uint64_t& cell : received) must(fi_recv(right.endpoint, &cell, 8, nullptr, 0, &cell));
  for (std::uint64_t number = 0; number < received.size(); ++number) {
    const iovec iov{&number, 8};
    const fi_msg call{.msg_iov = &iov, .iov_count = 1};
    must(fi_sendmsg(left.endpoint, &call, FI_DELIVERY_COMPLETE));
    left.next();
  }
  EXPECT_EQ(fi_recv(right.endpoint, nullptr, 0, nullptr, 0, nullptr), -FI_EAGAIN);
  EXPECT_EQ(fi_send(right.endpoint, nullptr, 0, nullptr, 0, nullptr), -FI_EAGAIN);
  for (std::uint64_t number = 0; number < received.size(); ++number) {
    EXPECT_EQ(right.next().op_context, &received[number]);
    EXPECT_EQ(received[number], number);
  }
  EXPECT_EQ(fi_send(right.endpoint, nullptr, 0, nullptr, 0, nullptr), 0);
}

TEST_P(Carriers, DescriptorsBecomeReadableWithNoCallToTheProvider) {
  const auto [left, right] = Pair({.counted = FI_RECV});
  std::array<fid*, 2> objects = {&right.queue->fid, &right.counter->fid};
  for (int round = 0; round < 2; ++round) {
    must(fi_recv(right.endpoint, nullptr, 0, nullptr, 0, nullptr));
    ASSERT_EQ(fi_trywait(right.fabric, objects.data(), 2), 0);
    for (fid* object : objects) EXPECT_FALSE(becomes_readable(*object, 0));
    must(fi_inject(left.endpoint, "", 0, 0));
    for (fid* object : objects) EXPECT_TRUE(becomes_readable(*object, kPatienceMs));
    for (fid* object : objects) EXPECT_EQ(fi_trywait(right.fabric, &object, 1), -FI_EAGAIN);
    right.next();
  }
}

// fabtests' multi_mr waits on such a counter.
TEST_F(Provider, ACounterWithoutAWaitObjectCanBeWaitedOnButHasNoDescriptor) {
  const Node node;
  fi_cntr_attr attributes{.wait_obj = FI_WAIT_NONE};
  fid_cntr* counter = nullptr;
  must(fi_cntr_open(node.domain, &attributes, &counter, nullptr));
  EXPECT_EQ(fi_cntr_wait(counter, 1, 1), -FI_ETIMEDOUT);
  int descriptor = -1;
  EXPECT_EQ(fi_control(&counter->fid, FI_GETWAIT, &descriptor), -FI_ENODATA);
  EXPECT_EQ(fi_close(&counter->fid), 0);
}

TEST_F(Provider, APollSetNamesWhatHasNews) {
  const Node node;
  fi_poll_attr attributes{};
  fid_poll* set = nullptr;
  must(fi_poll_open(node.domain, &attributes, &set));
  must(fi_poll_add(set, &node.queue->fid, 0));
  must(fi_poll_add(set, &node.counter->fid, 0));
  std::array<void*, 2> contexts{};
  EXPECT_EQ(fi_poll(set, contexts.data(), 2), 0);
  must(fi_cntr_add(node.counter, 1));
  must(fi_send(node.endpoint, "", 0, nullptr, node.insert(node.name()), nullptr));
  EXPECT_EQ(fi_poll(set, contexts.data(), 2), 2);
  EXPECT_TRUE(contexts[0] == &node.queue && contexts[1] == &node.counter);
  must(fi_poll_del(set, &node.queue->fid, 0));
  EXPECT_EQ(fi_poll(set, contexts.data(), 2), 0);
  EXPECT_EQ(fi_close(&set->fid), 0);
}

TEST_F(Provider, AnEventQueueReturnsWhatWasWritten) {
  const Node node;
  fi_eq_attr attributes{.flags = FI_WRITE, .wait_obj = FI_WAIT_FD};
  fid_eq* events = nullptr;
  must(fi_eq_open(node.fabric, &attributes, &events, nullptr));
  std::uint32_t type = 99;
  fi_eq_entry entry{.data = 5};
  EXPECT_EQ(fi_eq_sread(events, &type, &entry, sizeof entry, 1, 0), -FI_EAGAIN);
  EXPECT_FALSE(becomes_readable(events->fid, 0));
  must(fi_eq_write(events, FI_NOTIFY, &entry, sizeof entry, 0));
  EXPECT_TRUE(becomes_readable(events->fid, 0));
  for (const std::uint64_t flags : {FI_PEEK, 0ULL}) {
    entry = {};
    must(fi_eq_read(events, &type, &entry, sizeof entry, flags));
    EXPECT_TRUE(type == FI_NOTIFY && entry.data == 5);
  }
  EXPECT_EQ(fi_eq_read(events, &type, &entry, sizeof entry, 0), -FI_EAGAIN);
  EXPECT_EQ(fi_close(&events->fid), 0);
}

}  // namespace
}  // namespace spindrift::test
