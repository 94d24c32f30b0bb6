#include <filesystem>
#include <fstream>
#include <thread>

#include "nccl/fixture.h"
#include "nccl/lane_count.h"
#include "support/descriptor_limit.h"

namespace spindrift::test {
namespace {

using Counts = std::vector<long>;

// Of the sender's lanes in rising order, and then of its rail.
Counts writes_over(const char* lanes, const std::vector<std::size_t>& sizes) {
  Counts writes = figures(Session(Variables{{"LANES", lanes}}).log_of(sizes), "writes");
  writes.resize(writes.size() / 2);
  std::sort(writes.begin(), writes.end() - 1);
  return writes;
}

// In nanoseconds, for each lane's thread.
Counts lane_cpu_times() {
  Counts times;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    std::getline(std::ifstream(task.path() / "comm"), name);
    if (name.starts_with("nccl-lane-")) std::ifstream(task.path() / "schedstat") >> times.emplace_back();
  }
  return times;
}

TEST(Lanes, TheirNumberFollowsTheLinkAndTheCores) {
  using nccl::choose_lanes;
  EXPECT_EQ(choose_lanes(10'000, {.usable = 64, .online = 64}), 1U);
  EXPECT_EQ(choose_lanes(25'000, {.usable = 64, .online = 64}), 2U);
  EXPECT_EQ(choose_lanes(100'000, {.usable = 64, .online = 64, .gpus = 1}), 8U);
  EXPECT_EQ(choose_lanes(400'000, {.usable = 64, .online = 64}), 16U);
  EXPECT_EQ(choose_lanes(400'000, {.usable = 64, .online = 64, .gpus = 8}), 6U);
  EXPECT_EQ(choose_lanes(400'000, {.usable = 8, .online = 64, .gpus = 8}), 6U) << "a rank bound to its share";
  EXPECT_EQ(choose_lanes(400'000, {.usable = 2, .online = 64}), 1U);
  EXPECT_EQ(choose_lanes(400'000, {.usable = 2, .online = 2, .gpus = 8}), 1U);
}

TEST(Lanes, LargeMessagesAreStripedAndSmallOnesStayWithTheCaller) {
  EXPECT_EQ(writes_over("4", {0, 8192, 8193, 64 * kKiB}), (Counts{0, 0, 0, 0, 2}));
  EXPECT_EQ(writes_over("4", {64 * kKiB + 1, 128 * kKiB, 128 * kKiB}), (Counts{0, 1, 1, 1, 0}));
  EXPECT_EQ(writes_over("4", {128 * kKiB + 1, 256 * kKiB}), (Counts{1, 1, 1, 1, 0}));
  EXPECT_EQ(writes_over("3", {kMiB, 1'000'003}), (Counts{2, 2, 2, 0}));
  Counts sixteen(16, 1);
  sixteen.push_back(0);
  EXPECT_EQ(writes_over("16", {2 * kMiB, kMiB + 1}), sixteen);
}

TEST(Lanes, EachHasADomainAndTakesTheRailsInTurn) {
  const std::string log = Session({{"LANES", "5"}, {"FORCE_NUM_RAILS", "2"}}).log_of({kMiB});
  EXPECT_TRUE(mentions(log, "rails 2, lanes 4"));
  EXPECT_EQ(figures(log, "registrations").size(), 2U) << "the two endpoints share no domain";
  EXPECT_TRUE(mentions(error_of([] {
                         Session({{"LANES", "2"}, {"PROTOCOL", "SENDRECV"}});
                       }),
                       "OFI_NCCL_LANES"));
}

TEST(Lanes, ManyCommunicatorsGetFewerAndDoNotRunOutOfDescriptors) {
  const DescriptorLimit limit(1024);
  ASSERT_TRUE(limit.is_set());
  Session session({{"LANES", "8"}, {"ENDPOINT_PER_COMM", "1"}});
  std::vector<Link> links(8);
  for (Link& link : links) link = session.link();
  for (const Link& link : links) session.transfer(link, {kMiB, 100});
  for (const Link& link : links) session.close(link);
  EXPECT_TRUE(mentions(take_net_log(), "ulimit -n"));
}

TEST(Lanes, TheySleepWhileAReceiveWaitsAndEndWithTheirConnections) {
  Session session(Variables{{"LANES", "2"}});
  const Link link = session.link();
  session.transfer(link, {kMiB});
  std::vector<std::byte> in(kMiB);
  const NetBuffer destination{in, 0, session->register_memory(link.receiver, in)};
  void* receive = session->receive(link.receiver, {&destination, 1});
  ASSERT_EQ(lane_cpu_times().size(), 4U);
  std::this_thread::sleep_for(
      std::chrono::milliseconds(300));  // they spin for a moment after their last work
  const Counts before = lane_cpu_times();
  std::this_thread::sleep_for(std::chrono::seconds(1));
  EXPECT_FALSE(session->test(receive));
  const Counts after = lane_cpu_times();
  for (std::size_t lane = 0; lane < before.size(); ++lane)
    EXPECT_LT(after.at(lane) - before[lane], 1'000'000) << "nanoseconds in a second, for lane " << lane;
  session.transfer(link, {kMiB, 100});
  session->deregister(link.receiver, destination.registration);
  session.close(link);
  spin_until([] { return lane_cpu_times().empty(); });
}

}  // namespace
}  // namespace spindrift::test
