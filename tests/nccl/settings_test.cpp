#include <algorithm>
#include <thread>

#include "nccl/fixture.h"
#include "support/pattern.h"

namespace spindrift::test {
namespace {

using Figures = std::vector<long>;

std::string two_rail_log(Variables variables, const std::vector<std::size_t>& sizes) {
  variables["FORCE_NUM_RAILS"] = "2";
  return Session(variables).log_of(sizes);
}

// Of the sender's two rails and then the receiver's, each pair in rising order.
Figures by_rail(const std::string& log, const std::string& name) {
  Figures found = figures(log, name);
  for (auto pair = found.begin(); pair + 1 < found.end(); pair += 2) std::sort(pair, pair + 2);
  return found;
}

TEST(Settings, ABadValueOrCombinationIsNamed) {
  const Variables bad = {{"USE_IPV6_TCP", "2"},
                         {"GDR_FLUSH_DISABLE", "x"},
                         {"DISABLE_DMABUF", "x"},
                         {"NIC_DUP_CONNS", "-1"},
                         {"CUDA_FLUSH_ENABLE", "x"},
                         {"CQ_READ_COUNT", "0"},
                         {"PROTOCOL", "TCP"},
                         {"MIN_STRIPE_SIZE", "128k"},
                         {"NET_LATENCY", "-0.5"},
                         {"EAGER_MAX_SIZE", "131073"},
                         {"DISABLE_GDR_REQUIRED_CHECK", "x"},
                         {"MR_KEY_SIZE", "9"},
                         {"MR_CACHE_DISABLE", "x"},
                         {"DOMAIN_PER_THREAD", "2"},
                         {"DISABLE_NATIVE_RDMA_CHECK", "x"},
                         {"ERRORCHECK_MUTEX", "x"},
                         {"ENDPOINT_PER_COMM", "x"},
                         {"EARLY_COMPLETION", "1"},
                         {"FORCE_NUM_RAILS", "9"},
                         {"CQ_SIZE", "0"},
                         {"LANES", "17"},
                         {"SCHED_MAX_SMALL_RR_SIZE", "-1"},
                         {"RDMA_MIN_POSTED_EAGER_BUFFERS", "129"},
                         {"RDMA_MAX_POSTED_EAGER_BUFFERS", "63"},
                         {"RDMA_MIN_POSTED_CONTROL_BUFFERS", "2049"},
                         {"RDMA_MAX_POSTED_CONTROL_BUFFERS", "1919"},
                         {"RR_CTRL_MSG", "x"},
                         {"CM_NUM_RX_BUFFERS", "0"},
                         {"DISABLE_CLOSE_MESSAGE", "x"},
                         {"RDMA_MIN_POSTED_BOUNCE_BUFFERS", "64"},
                         {"RDMA_MAX_POSTED_BOUNCE_BUFFERS", "128"},
                         {"FI_SPINDRIFT_PEER_TIMEOUT", "5"},
                         {"FI_SPINDRIFT_IFACE", "absent0"}};
  for (const auto& setting : bad)
    EXPECT_TRUE(mentions(error_of([&] { Session({setting, {"PROTOCOL", "RDMA"}}); }), setting.first));
}

TEST(Settings, PropertiesAndTheLogShowTheChoices) {
  {
    Session session({});
    EXPECT_TRUE(session->devices() == 1 && session->device(0).latency_us == 0);
    const std::string log = take_net_log();
    EXPECT_TRUE(mentions(log, "provider spindrift, protocol SENDRECV") &&
                mentions(log, "device 0: lo, rails 1") && !mentions(log, "WARN"))
        << log;
  }
  Variables variables = {
      {"NIC_DUP_CONNS", "3"}, {"NET_LATENCY", "12.5"}, {"FORCE_NUM_RAILS", "2"}, {"EAGER_SIZE", "1"}};
  const std::array gpu_direct = {"GDR_FLUSH_DISABLE", "DISABLE_DMABUF", "CUDA_FLUSH_ENABLE",
                                 "DISABLE_GDR_REQUIRED_CHECK"};
  for (const char* name : gpu_direct) variables[name] = "1";
  Session session(variables, 6);
  EXPECT_TRUE(session->devices() == 3 && session->device(2).name == "lo+lo#2" &&
              session->device(1).latency_us == 12.5F);
  const std::string log = take_net_log();
  EXPECT_TRUE(mentions(log, "protocol RDMA") &&
              mentions(log, "WARN NET/Spindrift: OFI_NCCL_EAGER_SIZE is not a setting"))
      << log;
  for (const std::string name : gpu_direct) EXPECT_TRUE(mentions(log, name + " does not apply"));
}

TEST(Settings, SizesChooseBetweenEagerSendsWritesAndStripes) {
  const std::vector<std::size_t> sizes = {8192, 8193, 128 * kKiB, 128 * kKiB + 1};
  const auto ways = [&](const Variables& variables) {
    const std::string log = two_rail_log(variables, sizes);
    return Figures{total(log, "tagged_sends"), total(log, "eager_sends"), total(log, "writes")};
  };
  EXPECT_EQ(ways({}), (Figures{0, 1, 4}));
  EXPECT_EQ(ways({{"PROTOCOL", "sendrecv"}}), (Figures{4, 0, 0}));
  EXPECT_EQ(ways({{"EAGER_MAX_SIZE", "8193"}}), (Figures{0, 2, 3}));
  EXPECT_EQ(ways({{"EAGER_MAX_SIZE", "-1"}}), (Figures{0, 0, 5}));
  EXPECT_EQ(ways({{"MIN_STRIPE_SIZE", "8192"}}), (Figures{0, 1, 6}));
  const Figures bytes = by_rail(two_rail_log({}, {kMiB}), "bytes");
  EXPECT_TRUE(bytes.at(0) > 500'000 && bytes.at(1) < 550'000);
}

TEST(Settings, SmallMediumAndControlMessagesTakeTurns) {
  // With one turn for both sizes, the second message takes the other rail; with a turn each, the same.
  const std::string usual = two_rail_log({}, {63, 64});
  EXPECT_EQ(by_rail(usual, "eager_sends"), (Figures{0, 2, 0, 0}));
  EXPECT_EQ(by_rail(usual, "control_sends"), (Figures{0, 0, 1, 1}));
  const std::string changed =
      two_rail_log({{"SCHED_MAX_SMALL_RR_SIZE", "65"}, {"RR_CTRL_MSG", "0"}}, {63, 64});
  EXPECT_EQ(by_rail(changed, "eager_sends"), (Figures{1, 1, 0, 0}));
  EXPECT_EQ(figures(changed, "control_sends"), (Figures{0, 0, 2, 0}));
}

TEST(Settings, PostedBuffersFollowTheirLimits) {
  const auto stock = [](const Variables& variables) {
    const std::string log = two_rail_log(variables, std::vector<std::size_t>(12, 100));
    return Figures{total(log, "notice_buffers"), total(log, "eager_buffers"), total(log, "control_buffers"),
                   total(log, "eager_refills"), total(log, "control_refills")};
  };
  // Two endpoints, whose four rails each fill once, and then take six messages of one kind.
  EXPECT_EQ(stock({}), (Figures{2 * 32, 2 * 128, 2 * 2048, 4, 4}));
  EXPECT_EQ(stock({{"CM_NUM_RX_BUFFERS", "2"},
                   {"RDMA_MIN_POSTED_EAGER_BUFFERS", "8"},
                   {"RDMA_MAX_POSTED_EAGER_BUFFERS", "10"},
                   {"RDMA_MIN_POSTED_CONTROL_BUFFERS", "2"},
                   {"RDMA_MAX_POSTED_CONTROL_BUFFERS", "6"}}),
            (Figures{2 * 2, 2 * 10, 2 * 6, 4 + 2 * 3, 4 + 2 * 2}));
}

TEST(Settings, CompletionQueuesHaveTheirSizeAndBatch) {
  const auto burst = [](const Variables& variables) {
    Session session(variables);
    const Link link = session.link(true);
    const NetBuffer nothing;
    std::vector<void*> requests;
    for (int count = 0; count < 32; ++count) {
      requests.push_back(session->send(link.sender, nothing));
      requests.push_back(session->receive(link.receiver, {&nothing, 1}));
    }
    for (void* request : requests) spin_until([&] { return session->test(request); });
    session.close(link);
    const std::string log = take_net_log();
    return Figures{total(log, "largest_batch"), total(log, "retries") > 0};
  };
  EXPECT_EQ(burst({}), (Figures{4, 0}));
  EXPECT_EQ(burst({{"CQ_READ_COUNT", "1"}, {"CQ_SIZE", "2"}}), (Figures{1, 1}));
}

TEST(Settings, TheCacheRegistersABufferOnceWhileItIsInUse) {
  for (const bool disabled : {false, true}) {
    Session session(Variables{{"MR_CACHE_DISABLE", disabled ? "1" : ""}});
    const Link link = session.link(true);
    std::vector<std::byte> memory(1000);
    for (int round = 0; round < 2; ++round) {
      for (void* registration :
           {session->register_memory(link.sender, memory), session->register_memory(link.receiver, memory),
            session->register_memory(link.sender, ByteSpan(memory).last(10))}) {
        session->deregister(link.sender, registration);
      }
    }
    session.close(link);
    EXPECT_TRUE(
        mentions(take_net_log(), disabled ? "registrations=6 cache_hits=0" : "registrations=2 cache_hits=4"));
  }
}

// Our provider chooses its own keys, and tcp leaves them to the plugin.
TEST(Keys, TheirSizeLimitsRegistrationsWhereThePluginChoosesThem) {
  for (const char* key_bytes : {"", "1"}) {
    Session session({{"MR_KEY_SIZE", key_bytes}, {"PROTOCOL", "RDMA"}, {"NCCL_PROTO", "simple"}});
    const Link link = session.link(true);
    std::vector<std::byte> memory(300);
    std::vector<void*> registrations;
    const std::string error = error_of([&] {
      for (std::byte& byte : memory)
        registrations.push_back(session->register_memory(link.sender, {&byte, 1}));
    });
    EXPECT_EQ(static_cast<bool>(mentions(error, "OFI_NCCL_MR_KEY_SIZE")),
              *key_bytes == '1' && !over_spindrift());
    for (void* registration : registrations) session->deregister(link.sender, registration);
    session.transfer(link, std::vector<std::size_t>(150, 9000));  // past the wrap of short keys
    session.close(link);
  }
}

TEST(Settings, DomainsAndEndpointsAreSharedUnlessToldOtherwise) {
  const auto opened = [](const Variables& variables) {
    Session session(variables);
    for (const Link& link : {session.link(true), session.link()}) session.close(link);
    const std::string log = take_net_log();
    return Figures{std::ssize(figures(log, "registrations")), std::ssize(figures(log, "probes"))};
  };
  EXPECT_EQ(opened({}), (Figures{1, 2}));
  EXPECT_EQ(opened({{"DOMAIN_PER_THREAD", "1"}}), (Figures{2, 2}));
  EXPECT_EQ(opened({{"ENDPOINT_PER_COMM", "1"}}), (Figures{1, 4}));
}

TEST(Settings, EarlyCompletionEndsAPolledReceiveBeforeItsData) {
  for (const char* setting : {"-1", "0", "1"}) {
    Session session({{"PROTOCOL", "RDMA"}, {"EAGER_MAX_SIZE", "-1"}, {"EARLY_COMPLETION", setting}});
    const Link link = session.link();
    std::vector<std::byte> out = make_pattern(1024, 1), in(out.size());
    const NetBuffer destination{in};
    void* receive = session->receive(link.receiver, {&destination, 1}, true);
    EXPECT_EQ(session->test(receive), *setting == '1');
    void* send = session->send(link.sender, {out});
    spin_until([&] { return session->test(send); });
    // With no call on the receiver. The last word is stored last.
    const auto* flag = reinterpret_cast<const std::uint64_t*>(in.data() + in.size()) - 1;
    spin_until([&] { return __atomic_load_n(flag, __ATOMIC_ACQUIRE) != 0; });
    EXPECT_TRUE(has_pattern(in, 1));
    session.close(link);
  }
}

TEST(Settings, ACheckedMutexReportsALoggerThatCallsBack) {
  static std::function<void()> call_back;
  Session session({{"ERRORCHECK_MUTEX", "1"}, {"NCCL_PROTO", "simple"}, {"PROTOCOL", "RDMA"}});
  const Link link = session.link(true);
  std::vector<std::byte> memory(100);
  const NetBuffer buffer{memory, 0, session->register_memory(link.receiver, memory)};
  void* receive = session->receive(link.receiver, {&buffer, 1});
  std::string error;
  call_back = [&] { error = error_of([&] { session->test(receive); }); };
  on_net_log = [] {
    on_net_log = nullptr;
    call_back();
  };
  session->deregister(link.receiver, buffer.registration);  // closes the endpoint, which logs under its lock
  EXPECT_TRUE(mentions(error, "OFI_NCCL_ERRORCHECK_MUTEX"));
  session.close(link);
}

}  // namespace
}  // namespace spindrift::test
