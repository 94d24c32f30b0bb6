#include <atomic>
#include <thread>

#include "nccl/fixture.h"
#include "support/pattern.h"

namespace spindrift::test {
namespace {

TEST(Transfer, CarriesEverySizeStagedAndDirect) {
  for (const char* protocol : kProtocols) {
    for (const char* nccl_protocols : {"LL,Simple", "Simple"}) {
      Session session({{"PROTOCOL", protocol},
                       {"FORCE_NUM_RAILS", "3"},
                       {"NCCL_PROTO", nccl_protocols},
                       {"FI_SPINDRIFT_SHM", nccl_protocols[0] == 'S' ? "on" : "off"}},
                      8);
      const std::string log = session.log_of({0, 1, 8192, 8193, 128 * kKiB + 1, 1'000'003, 4 * kMiB});
      EXPECT_EQ(total(log, "direct_receives"), nccl_protocols[0] == 'S' ? 7 : 3) << log;
    }
  }
}

TEST(Transfer, OnlyWhatLlOrAForcedLl128CanPollIsStaged) {
  constexpr std::size_t kLlStep = 64 * kKiB, kLl128Step = 600 * kKiB, kSlack = 5;  // a receive has that more
  const auto staged = [&](const Variables& variables) {
    return total(Session(variables).log_of({kLlStep - kSlack, kLlStep, kLl128Step - kSlack, kLl128Step}),
                 "staged_receives");
  };
  EXPECT_EQ(staged({}), 1);
  for (const auto& [protocols, count] : std::map<std::string, long>{{"Simple", 0},
                                                                    {"^LL,LL128", 0},
                                                                    {"^ll128", 1},
                                                                    {"allreduce:Simple", 1},
                                                                    {"LL128", 3},
                                                                    {"^LL", 3},
                                                                    {"Simple;allgather:LL128", 3}}) {
    EXPECT_EQ(staged({{"NCCL_PROTO", protocols}}), count) << protocols;
  }
  EXPECT_EQ(staged({{"NCCL_PROTO", "Simple"}, {"NCCL_ALLOC_P2P_NET_LL_BUFFERS", "1"}}), 1);
  EXPECT_EQ(staged({{"NCCL_LL_BUFFSIZE", "0x100000"}}), 2);
  EXPECT_EQ(total(Session({}).log_of({8 * kLl128Step - kSlack}), "staged_receives"), 1)
      << "LL128's own buffer";
}

TEST(Transfer, HoldsAllTheRequestsThatNcclMayOpen) {
  constexpr std::size_t kMessages = 32 * 8, kBytes = 9000;
  for (const char* protocol : kProtocols) {
    Session session({{"PROTOCOL", protocol}, {"FORCE_NUM_RAILS", "2"}});
    const Link link = session.link(true);
    std::vector<std::byte> out = make_pattern(kMessages * kBytes, 1), in(out.size());
    void* registration = session->register_memory(link.sender, out);
    // Sends come first, with the tags of each group backwards. Every other one is eager.
    const auto size_of = [](std::size_t index) { return kBytes - index % 2 * 1000 - index; };
    std::vector<void*> sends, receives;
    for (std::size_t count = 0; count < kMessages; ++count) {
      const std::size_t index = count ^ 7;
      sends.push_back(session->send(
          link.sender, {{&out[index * kBytes], size_of(index)}, -static_cast<int>(index % 8), registration}));
    }
    EXPECT_EQ(session->send(link.sender, {}), nullptr);
    std::vector<NetBuffer> buffers;
    for (std::size_t index = 0; index < kMessages; ++index) {
      buffers.push_back({{&in[index * kBytes], kBytes}, -static_cast<int>(index % 8)});
      if (index % 8 == 7) receives.push_back(session->receive(link.receiver, std::span(buffers).last(8)));
    }
    EXPECT_EQ(session->receive(link.receiver, std::span(buffers).last(1)), nullptr);

    std::array<int, kMessages> sizes{};
    for (std::size_t group = 0; group < receives.size(); ++group)
      spin_until([&] { return session->test(receives[group], &sizes[8 * group]); });
    for (void* send : sends) spin_until([&] { return session->test(send); });
    for (std::size_t index = 0; index < kMessages; ++index) {
      ASSERT_TRUE(sizes[index] == static_cast<int>(size_of(index)) &&
                  has_pattern(buffers[index].bytes.first(sizes[index]), 1, index * kBytes))
          << index;
    }
    session->deregister(link.sender, registration);
    session.close(link);
  }
}

// Reads as a GPU does, from the last line, which a copy that starts at both ends would store first.
bool flags_follow_data(const std::vector<std::uint64_t>& words, std::uint64_t round) {
  bool in_order = true;
  for (std::size_t end = words.size(); end > 0; end -= 16) {
    spin_until(
        [&] { return __atomic_load_n(&words[end - 1], __ATOMIC_ACQUIRE) == round * words.size() + end - 1; });
    for (std::size_t at = end - 16; at < end; ++at)
      in_order &= __atomic_load_n(&words[at], __ATOMIC_RELAXED) == round * words.size() + at;
  }
  return in_order;
}

TEST(Transfer, APollingReaderNeverSeesAFlagBeforeItsData) {
  for (const Variables& variables : {Variables{{"PROTOCOL", "SENDRECV"}}, Variables{{"FORCE_NUM_RAILS", "2"}},
                                     Variables{{"LANES", "2"}, {"EAGER_MAX_SIZE", "-1"}}}) {
    Session session(variables);
    const Link link = session.link();
    for (std::uint64_t round = 1; round <= 20; ++round) {
      std::vector<std::uint64_t> out(round % 2 == 0 ? 512 : 76'800), in(out.size());
      for (std::size_t at = 0; at < out.size(); ++at) out[at] = round * out.size() + at;
      const NetBuffer destination{std::as_writable_bytes(std::span(in))};
      std::thread reader([&] { EXPECT_TRUE(flags_follow_data(in, round)); });
      void* receive = session->receive(link.receiver, {&destination, 1}, round % 4 < 2);
      void* send = session->send(link.sender, {std::as_writable_bytes(std::span(out))});
      spin_until([&] {
        if (receive != nullptr && session->test(receive)) receive = nullptr;
        if (send != nullptr && session->test(send)) send = nullptr;
        return receive == nullptr && send == nullptr;
      });
      reader.join();
    }
    session.close(link);
  }
}

TEST(Transfer, AMessageLongerThanItsBufferIsAnError) {
  for (const char* protocol : kProtocols) {
    for (const std::size_t size : {100, 100'000}) {
      Session session(Variables{{"PROTOCOL", protocol}});
      const Link link = session.link(true);
      std::vector<std::byte> out = make_pattern(size, 1), in(size);
      const NetBuffer destination{ByteSpan(in).first(size - 1)};
      void* receive = session->receive(link.receiver, {&destination, 1});
      void* send = nullptr;
      EXPECT_TRUE(mentions(error_of([&] {
                             send = session->send(link.sender, {out});
                             spin_until([&] {
                               if (send != nullptr && session->test(send)) send = nullptr;
                               return session->test(receive);
                             });
                           }),
                           "longer than its buffer"));
      EXPECT_EQ(in.back(), std::byte{0});
      session.close(link);
    }
  }
}

TEST(Transfer, MisuseIsNamed) {
  Session session({{"PROTOCOL", "RDMA"}}, 11);
  const Link link = session.link(true);
  const std::array<NetBuffer, 9> group;
  NetHandle handle{};
  EXPECT_TRUE(mentions(error_of([&] { session->device(1); }), "no device 1"));
  EXPECT_TRUE(mentions(error_of([&] { session->connect(0, handle); }), "another network plugin"));
  EXPECT_TRUE(mentions(error_of([&] { session->send(link.receiver, {}); }), "wrong way round"));
  EXPECT_TRUE(mentions(error_of([&] { session->receive(link.receiver, group); }), "9 buffers"));
  session->close_listener(session->listen(0, handle));
  EXPECT_TRUE(mentions(error_of([&] { spin_until([&] { return session->connect(0, handle) != nullptr; }); }),
                       "not listening"));
  session.transfer(link, {10});
  session.close(link);
}

TEST(Transfer, RanksThatDisagreeOnTheProtocolAreTold) {
  NetHandle handle{};
  {
    Session session(Variables{{"PROTOCOL", "RDMA"}});
    session->close_listener(session->listen(0, handle));
  }
  Session session(Variables{{"PROTOCOL", "SENDRECV"}});
  EXPECT_TRUE(mentions(error_of([&] { session->connect(0, handle); }), "OFI_NCCL_PROTOCOL"));
}

}  // namespace
}  // namespace spindrift::test
