#include <cstdlib>

#include "provider/node.h"

namespace spindrift::test {
namespace {

TEST_F(Provider, GetnameTellsTheSizeFirst) {
  const Node node;
  std::size_t size = 0;
  EXPECT_EQ(fi_getname(&node.endpoint->fid, nullptr, &size), -FI_ETOOSMALL);
  EXPECT_EQ(size, sizeof(Name));
}

TEST_F(Provider, ABadAddressIsReportedAndTakesNoIndex) {
  const Node node;
  std::array<Name, 3> names = {Name{}, Name{}, node.name()};
  std::memcpy(names[1].data(), node.info->src_addr, sizeof(Name));  // a host and port, but no endpoint
  std::array<fi_addr_t, 3> indices{};
  std::array<int, 3> errors{};
  EXPECT_EQ(fi_av_insert(node.addresses, names.data(), 3, indices.data(), FI_SYNC_ERR, errors.data()), 1);
  EXPECT_EQ(indices, (std::array<fi_addr_t, 3>{FI_ADDR_NOTAVAIL, FI_ADDR_NOTAVAIL, 0}));
  EXPECT_EQ(errors, (std::array{FI_EINVAL, FI_EINVAL, 0}));
  EXPECT_EQ(fi_inject(node.endpoint, "", 0, 1), -FI_EADDRNOTAVAIL);
}

TEST_F(Provider, AHostAndPortReachAnEndpointOfTheSameDomain) {
  const Node node;
  std::array<char, 64> text{};
  std::size_t size = text.size();
  const char* port =
      std::strrchr(fi_av_straddr(node.addresses, node.name().data(), text.data(), &size), ':') + 1;
  const Info located = get_info(nullptr, kApiVersion, "127.0.0.1", port, FI_SOURCE);
  ASSERT_TRUE(located);
  fi_addr_t index = FI_ADDR_NOTAVAIL;
  ASSERT_EQ(fi_av_insert(node.addresses, located->src_addr, 1, &index, 0, nullptr), 1);
  EXPECT_EQ(node.insert(node.name()), index);

  const Node stranger;
  EXPECT_EQ(fi_av_insert(stranger.addresses, located->src_addr, 1, &index, 0, nullptr), 0);
}

TEST_P(Carriers, ARemovedIndexIsReusedForAnotherPeer) {
  for (const fi_av_type type : {FI_AV_TABLE, FI_AV_MAP}) {
    const Node sender({.av_type = type});
    const std::array<Node, 2> receivers;
    for (const Node& receiver : receivers) {
      fi_addr_t index = sender.insert(receiver.name());
      ASSERT_EQ(index, 0U);
      Name stored{};
      std::size_t size = stored.size();
      must(fi_av_lookup(sender.addresses, index, stored.data(), &size));
      EXPECT_TRUE(stored == receiver.name());

      const Node* sent = &receiver;
      const Node* received = nullptr;
      must(fi_recv(receiver.endpoint, &received, sizeof(void*), nullptr, FI_ADDR_UNSPEC, nullptr));
      must(fi_inject(sender.endpoint, &sent, sizeof(void*), index));
      fi_addr_t source = 0;
      receiver.next(&source);
      EXPECT_EQ(received, sent);
      EXPECT_EQ(source, FI_ADDR_NOTAVAIL);

      must(fi_av_remove(sender.addresses, &index, 1, 0));
      EXPECT_EQ(fi_inject(sender.endpoint, "", 0, index), -FI_EADDRNOTAVAIL);
      EXPECT_EQ(fi_av_remove(sender.addresses, &index, 1, 0), -FI_EINVAL);
    }
  }
}

TEST_F(Provider, AnAddressInsertedTwiceStaysUntilRemovedTwice) {
  const Node node;
  fi_addr_t index = node.insert(node.name());
  EXPECT_EQ(node.insert(node.name()), index);
  must(fi_av_remove(node.addresses, &index, 1, 0));
  EXPECT_EQ(fi_inject(node.endpoint, "", 0, index), 0);
  must(fi_av_remove(node.addresses, &index, 1, 0));
  EXPECT_EQ(fi_inject(node.endpoint, "", 0, index), -FI_EADDRNOTAVAIL);
}

TEST_F(Provider, WorksOverIpv6) {
  setenv("FI_SPINDRIFT_SHM", "off", 1);
  const Node on_ipv4;
  setenv("FI_SPINDRIFT_IFACE", "::1", 1);
  if (!get_info(nullptr)) GTEST_SKIP() << "loopback has no IPv6 address";
  const auto [left, right] = Pair();
  const Bytes sent = make_pattern(kMiB, 1);
  Bytes received(sent.size());
  must(fi_recv(right.endpoint, received.data(), received.size(), nullptr, 0, nullptr));
  must(fi_send(left.endpoint, sent.data(), sent.size(), nullptr, 0, nullptr));
  left.next();
  right.next();
  EXPECT_TRUE(has_pattern(received, 1));
  EXPECT_EQ(fi_inject(left.endpoint, "", 0, left.insert(on_ipv4.name())), -FI_EADDRNOTAVAIL);
}

}  // namespace
}  // namespace spindrift::test
