// Endpoint options, and traffic classes.

#include <netinet/ip.h>
#include <rdma/fi_ext.h>

#include "base/file_descriptor.h"
#include "provider/node.h"
#include "wire/address_format.h"

namespace spindrift::test {
namespace {

constexpr int kCudaApiPermitted = 10;
constexpr int kEfaEmulatedWrite = FI_OPT_EFA_RNR_RETRY + 2;
constexpr int kEfaWritesInAlignedOrder = FI_OPT_EFA_RNR_RETRY + 6;

template <typename Value>
Value option_of(const Node& node, int name) {
  Value value{};
  std::size_t size = sizeof value;
  must(fi_getopt(&node.endpoint->fid, FI_OPT_ENDPOINT, name, &value, &size));
  EXPECT_EQ(size, sizeof value);
  return value;
}

template <typename Value>
int set_option(const Node& node, int name, Value value) {
  return fi_setopt(&node.endpoint->fid, FI_OPT_ENDPOINT, name, &value, sizeof value);
}

TEST_F(Provider, TheOptionsOfEfaAndOfDeviceMemoryGetTrueAnswers) {
  const Node node;
  EXPECT_TRUE(option_of<bool>(node, kEfaEmulatedWrite));
  EXPECT_FALSE(option_of<bool>(node, kEfaWritesInAlignedOrder));
  EXPECT_EQ(set_option(node, kEfaWritesInAlignedOrder, true), -FI_EOPNOTSUPP);
  EXPECT_EQ(set_option(node, kEfaWritesInAlignedOrder, false), 0);
  EXPECT_EQ(set_option(node, kEfaWritesInAlignedOrder, 0), -FI_EINVAL);
  EXPECT_EQ(option_of<std::size_t>(node, FI_OPT_EFA_RNR_RETRY), 7U);
  EXPECT_EQ(set_option(node, kCudaApiPermitted, false), -FI_EOPNOTSUPP);
  EXPECT_EQ(set_option(node, kCudaApiPermitted, true), 0);
  EXPECT_EQ(option_of<int>(node, FI_OPT_FI_HMEM_P2P), FI_HMEM_P2P_DISABLED);
  EXPECT_EQ(set_option<int>(node, FI_OPT_FI_HMEM_P2P, FI_HMEM_P2P_REQUIRED), -FI_EOPNOTSUPP);
  EXPECT_EQ(set_option<int>(node, FI_OPT_FI_HMEM_P2P, FI_HMEM_P2P_PREFERRED), 0);
}

// The DSCP of the node's first packet to a socket of ours, which must also be open to ECN marks.
int dscp_sent_by(const Node& node) {
  const FileDescriptor listener(socket(AF_INET, SOCK_DGRAM, 0));
  sockaddr_in place{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof place;
  const int on = 1;
  const timeval patience{.tv_sec = kPatienceMs / 1000};
  must(setsockopt(listener.get(), IPPROTO_IP, IP_RECVTOS, &on, sizeof on));
  must(setsockopt(listener.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience));
  must(bind(listener.get(), reinterpret_cast<sockaddr*>(&place), size));
  must(getsockname(listener.get(), reinterpret_cast<sockaddr*>(&place), &size));

  Address peer = wire::decode_address(node.name()).value();
  Locator locator = peer.locators[0];
  locator.port = ntohs(place.sin_port);
  peer.locators = {locator};
  ++peer.incarnation;
  must(fi_inject(node.endpoint, "", 0, node.insert(wire::encode_address(peer))));

  alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(1)> control{};
  msghdr message{.msg_control = control.data(), .msg_controllen = control.size()};
  must(recvmsg(listener.get(), &message, 0));
  must(fi_shutdown(node.endpoint, 0));
  const unsigned char traffic_class = *CMSG_DATA(CMSG_FIRSTHDR(&message));
  EXPECT_EQ(IPTOS_ECN(traffic_class), IPTOS_ECN_ECT0);
  return traffic_class >> 2;
}

TEST_F(Provider, ATrafficClassOrTheSettingChoosesTheDscp) {
  setenv("FI_SPINDRIFT_SHM", "off", 1);
  const auto dscp_of = [](std::uint32_t tclass, fi_ep_type type = FI_EP_RDM) {
    return dscp_sent_by(Node({.caps = FI_MSG, .type = type, .tclass = tclass}));
  };
  const Node unmarked;  // whose sockets the others must not share
  EXPECT_EQ(dscp_of(FI_TC_UNSPEC), 0);
  EXPECT_EQ(dscp_of(fi_tc_dscp_set(26)), 26);
  EXPECT_EQ(dscp_of(fi_tc_dscp_set(63), FI_EP_DGRAM), 63);
  EXPECT_EQ(dscp_of(FI_TC_BULK_DATA), 10);
  setenv("FI_SPINDRIFT_DSCP", "34", 1);
  EXPECT_EQ(dscp_of(FI_TC_UNSPEC), 34);
  EXPECT_EQ(dscp_of(FI_TC_BULK_DATA), 34);
  EXPECT_EQ(dscp_of(fi_tc_dscp_set(0)), 0);
  EXPECT_THROW(dscp_of(fi_tc_dscp_set(64)), std::runtime_error);
}

TEST_F(Provider, AnEndpointInheritsItsDomainsTrafficClass) {
  const Info hints(fi_allocinfo());
  hints->domain_attr->tclass = FI_TC_SCAVENGER;
  const Info info = get_info(hints.get());
  EXPECT_TRUE(info->domain_attr->tclass == FI_TC_SCAVENGER && info->tx_attr->tclass == FI_TC_SCAVENGER);
}

}  // namespace
}  // namespace spindrift::test
