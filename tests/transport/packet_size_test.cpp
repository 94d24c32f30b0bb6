#include "transport/reassembler.h"
#include "transport/record_cluster.h"

namespace spindrift::test {
namespace {

class NarrowLink : public testing::Test {
 protected:
  NarrowLink() {
    cluster.transport(0).set_alerts(
        {.size_reduced = [this](link::PeerId, std::size_t bytes) { notices.push_back(bytes); }});
  }

  // Copies of several sizes, which are packed before the limit is known, and a loan.
  void send_all_kinds() {
    for (std::size_t bytes = 1; bytes < 200'000; bytes = bytes * 3 / 2 + 1) cluster.send(0, 1, bytes);
  }

  RecordCluster cluster{2, {.packet_bytes = 8972}};
  std::vector<std::size_t> notices;
};

TEST_F(NarrowLink, ItsExactSizeIsFoundAndToldOnce) {
  cluster.fabric.faults().max_packet_bytes = 1422;
  send_all_kinds();
  EXPECT_LT(cluster.finish(), 20 * kMillisecond);
  cluster.fabric.run_for(2 * kSecond);
  const std::uint64_t lost = cluster.counters(0).repairs - cluster.counters(1).duplicates;
  cluster.transfer(0, 1, kMiB);
  cluster.fabric.run_for(kMillisecond);
  EXPECT_EQ(notices, std::vector<std::size_t>{1422});
  EXPECT_EQ(cluster.counters(0).repairs - cluster.counters(1).duplicates, lost);
}

TEST(NarrowLinks, OneOnTheSecondRailIsFoundAndThatRailStaysInUse) {
  RecordCluster cluster(2, {.packet_bytes = 8972, .edge = {.gbps = 2}, .rails = 2});
  cluster.fabric.faults().drops = [](std::size_t, ByteView packet) {
    return header_of(packet).rail == 1 && packet.size() > 1472;
  };
  cluster.transfer(0, 1, 4 * kMiB);
  const std::uint64_t failures = cluster.counters(0).rail_failures;
  for (int step = 0; step < 160; ++step) {
    cluster.transfer(0, 1, 20'000);
    cluster.fabric.run_for(kSecond / 4);
  }
  EXPECT_GT(gbps(4 * kMiB, cluster.transfer(0, 1, 4 * kMiB)), 3);
  EXPECT_EQ(cluster.counters(0).rail_failures, failures);
}

TEST(NarrowLinks, OneThatTakesAWholeFlightOnALongPathIsFoundInAFewRoundTrips) {
  RecordCluster cluster(2, {.packet_bytes = 1472, .spine = {.delay_ns = 150 * kMillisecond}});
  cluster.transfer(0, 1, 2 * kMiB);
  cluster.fabric.faults().max_packet_bytes = 1300;
  const std::size_t record = cluster.send(0, 1, 2 * kMiB);
  EXPECT_TRUE(cluster.fabric.run_until([&] { return cluster.missing_bytes(record) < 2 * kMiB - 10'000; },
                                       15 * kSecond));
}

TEST(NarrowLinks, ASecondIsFoundWhileAPacketOfTheFirstSizeIsStillMissing) {
  RecordCluster cluster(2, {.packet_bytes = 1472, .spine = {.delay_ns = 150 * kMillisecond}});
  cluster.transfer(0, 1, kMiB);
  cluster.fabric.faults().max_packet_bytes = 1384;
  const std::size_t record = cluster.send(0, 1, kMiB);
  const auto& counters = cluster.fabric.host(0).transport.counters();
  ASSERT_TRUE(cluster.fabric.run_until([&] { return counters.packet_size_reductions > 0; }, 60 * kSecond));
  cluster.fabric.faults().max_packet_bytes = 1250;
  EXPECT_TRUE(cluster.fabric.run_until([&] { return cluster.missing_bytes(record) == 0; }, 120 * kSecond));
}

TEST_F(NarrowLink, ItMayAppearInMidTransferAmongOtherFaults) {
  cluster.fabric.set_loss(0.05);
  cluster.fabric.faults() = {.duplication = 0.05, .reordering = 0.2};
  send_all_kinds();
  cluster.send(0, 1, 2 * kMiB);
  cluster.send(1, 0, 2 * kMiB);
  cluster.fabric.run_for(500 * kMicrosecond);
  cluster.fabric.faults().max_packet_bytes = wire::kMinPacketBytes;
  cluster.finish();
  cluster.fabric.run_for(kSecond);
  EXPECT_EQ(notices, std::vector{wire::kMinPacketBytes});
}

TEST(NarrowLinks, OneIsFoundSoonWithAWholeWindowOfPacketsLostInIt) {
  RecordCluster cluster(2, {.packet_bytes = 1472});
  cluster.fabric.faults().max_packet_bytes = 1422;
  EXPECT_LT(cluster.transfer(0, 1, kMiB), 20 * kMillisecond);
}

TEST(NarrowLinks, PiecesOfPacketsThatCameWholeAreForgotten) {
  const std::vector<std::byte> piece = make_pattern(wire::kPieceBytes, 1);
  transport::Reassembler reassembler;
  const auto completes = [&](std::uint32_t sequence, std::uint8_t index) {
    wire::Header header;
    header.sequence = sequence;
    header.piece = 2 * 16 + index;
    return !reassembler.add(header, piece).empty();
  };
  for (const std::uint32_t sequence : {~1U, ~0U, 0U, 1U, 2U}) EXPECT_FALSE(completes(sequence, 0));
  reassembler.forget(~0U, 3);
  for (const std::uint32_t forgotten : {~0U, 0U, 1U}) EXPECT_FALSE(completes(forgotten, 1));
  for (const std::uint32_t kept : {~1U, 2U}) EXPECT_TRUE(completes(kept, 1));
}

TEST(NarrowLinks, PiecesAddUpOverSeconds) {
  RecordCluster cluster(2, {.packet_bytes = 8972});
  cluster.transfer(0, 1, 8);
  cluster.fabric.faults().max_packet_bytes = 1200;
  // Only one of its pieces gets through in each second.
  cluster.fabric.faults().drops = [&](std::size_t /*from*/, ByteView packet) {
    const wire::Header header = header_of(packet);
    return header.piece != 0 && header.piece_index() != cluster.fabric.now() / kSecond % header.piece_count();
  };
  EXPECT_LT(cluster.transfer(0, 1, 8000), 10 * kSecond);
}

TEST_F(NarrowLink, LargePacketsReturnWhenItIsMended) {
  cluster.fabric.faults().max_packet_bytes = 1472;
  cluster.transfer(0, 1, kMiB);
  cluster.fabric.run_for(kSecond / 4);
  cluster.fabric.faults().max_packet_bytes = SIZE_MAX;
  for (int step = 0; step < 160; ++step) {
    cluster.transfer(0, 1, 100);
    cluster.fabric.run_for(kSecond / 4);
  }
  const std::uint64_t packets = cluster.counters(0).packets_sent;
  cluster.transfer(0, 1, kMiB);
  EXPECT_LT(cluster.counters(0).packets_sent - packets, kMiB / 8000);
}

TEST_F(NarrowLink, NeitherHeavyLossNorAStoppedPeerIsTakenForOne) {
  cluster.fabric.set_loss(0.3);
  for (int round = 0; round < 20; ++round) {
    cluster.fabric.host(1).paused_until = cluster.fabric.now() + kSecond / 2;
    cluster.transfer(0, 1, 200'000);
  }
  EXPECT_TRUE(notices.empty());
}

TEST_F(NarrowLink, OneBelowTheLeastSizeFailsThePeer) {
  cluster.fabric.faults().max_packet_bytes = 600;
  cluster.send(0, 1, 100'000);
  EXPECT_TRUE(cluster.fabric.run_until([&] { return !cluster.failures.empty(); }, 250 * kSecond));
}

}  // namespace
}  // namespace spindrift::test
