// Where the carriers' separate views of a peer meet.

#include <gtest/gtest.h>
#include <unistd.h>

#include "stack/virtual_endpoint.h"
#include "support/pattern.h"
#include "wire/record.h"

namespace spindrift::test {
namespace {

class TwoEndpoints : public testing::Test {
 protected:
  void open(bool share_memory) {
    fabric.emplace(VirtualFabric::Options{.ranks_per_host = share_memory ? 2U : 1U,
                                          .site = static_cast<std::uint16_t>(getpid())});
    for (std::size_t host = 0; host < 2; ++host) {
      endpoints[host] = std::make_unique<VirtualEndpoint>(*fabric, share_memory);
      endpoints[host]->open(fabric->add_host(*endpoints[host]), {},
                            {[](const message::Completion&, std::uint64_t) {},
                             [this](std::uint64_t, link::PeerFailure) { ++failures; }, [](std::uint64_t) {}});
      addresses[host] = fabric->host(host).directory.address(link::kSelf);
    }
  }

  message::PostResult send(std::size_t from, const Address& to) {
    const iovec whole{payload.data(), payload.size()};
    return endpoints[from]->messenger().send({{.peer = endpoints[from]->insert(to), .iovs = {&whole, 1}}});
  }

  std::vector<std::byte> payload = make_pattern(8000, 1);
  std::array<std::unique_ptr<VirtualEndpoint>, 2> endpoints;  // outlive the transports
  std::optional<VirtualFabric> fabric;
  std::array<Address, 2> addresses;
  int failures = 0;
};

// The first reaches the second through shared memory and is reached by the network, where the second's
// packets are still on their way when it closes.
class LateNeighbour : public TwoEndpoints {
 protected:
  void SetUp() override {
    open(true);
    send(0, addresses[1]);
    for (const auto& endpoint : endpoints) endpoint->poll_shared_memory();
    const link::PeerId first = endpoints[1]->insert(addresses[0]);
    fabric->faults().drops = [this](std::size_t from, ByteView packet) {
      if (from == 1) late.emplace_back(packet.begin(), packet.end());
      return true;
    };
    fabric->host(1).transport.send(first, wire::bytes_of(wire::Credit{}), {});
    fabric->flush(1);
    fabric->host(1).paused_until = kNever;
    endpoints[1].reset();
    while (failures == 0) endpoints[0]->poll_shared_memory();
  }

  const transport::Counters& deliver_late_packets() {
    transport::Transport& survivor = fabric->host(0).transport;
    for (const auto& packet : late) survivor.handle_datagram({packet, fabric->now()}, fabric->now());
    return survivor.counters();
  }

  std::vector<std::vector<std::byte>> late;
};

TEST_F(LateNeighbour, ItsPacketsAreNotMalformed) {
  const transport::Counters& counters = deliver_late_packets();
  EXPECT_GT(counters.packets_received, 0U);
  EXPECT_EQ(counters.malformed_records, 0U);
}

TEST_F(LateNeighbour, OnceForgottenItDoesNotReturnAsAStranger) {
  endpoints[0]->remove(addresses[1]);
  endpoints[0]->poll_departures();
  ASSERT_FALSE(endpoints[0]->remembers(addresses[1]));
  const transport::Counters& counters = deliver_late_packets();
  EXPECT_GT(counters.stray_packets, 0U);
  EXPECT_EQ(counters.packets_received, 0U);
  EXPECT_FALSE(endpoints[0]->remembers(addresses[1]));
}

TEST_F(TwoEndpoints, ANeighbourThatGaveUsUpAndReturnsByTheNetworkIsToldThatItHasFailed) {
  open(true);
  const auto send_by_network = [&] {
    fabric->host(1).transport.send(endpoints[1]->insert(addresses[0]), wire::bytes_of(wire::Credit{}), {});
    fabric->flush(1);
  };
  send(1, addresses[0]);
  for (const auto& endpoint : endpoints) endpoint->poll_shared_memory();
  fabric->faults().drops = [](std::size_t /*from*/, ByteView /*packet*/) { return true; };
  send_by_network();
  ASSERT_TRUE(
      fabric->run_until([&] { return failures == 1; }, 3 * fabric->options().transport.peer_timeout_ns));
  while (failures == 1) endpoints[0]->poll_shared_memory();

  fabric->faults().drops = nullptr;
  endpoints[1]->remove(addresses[0]);
  ASSERT_FALSE(endpoints[1]->remembers(addresses[0]));
  send_by_network();
  EXPECT_TRUE(fabric->run_until([&] { return failures == 3; }, kSecond));
}

TEST_F(TwoEndpoints, ARemovedPeerThatOnlyARefusedPostHasChosenIsForgotten) {
  open(false);
  fabric->faults().drops = [](std::size_t /*from*/, ByteView /*packet*/) { return true; };
  Address dead = addresses[1];
  ++dead.incarnation;
  endpoints[0]->choose_carrier(endpoints[0]->insert(dead));
  endpoints[0]->remove(dead);
  fabric->flush(0);
  const auto forgotten = [&] {
    endpoints[0]->poll_departures();
    return !endpoints[0]->remembers(dead);
  };
  EXPECT_TRUE(fabric->run_until(forgotten, 3 * fabric->options().transport.peer_timeout_ns));
}

}  // namespace
}  // namespace spindrift::test
