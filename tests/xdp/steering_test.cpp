// No virtual device has flow rules, so these run against a model of ethtool's interface to them.

#include "io/xdp/steering.h"

#include <gtest/gtest.h>
#include <linux/ethtool.h>
#include <netinet/in.h>

#include <map>

namespace spindrift::io::xdp {
namespace {

struct ModelDriver {
  static constexpr std::uint32_t kPlaces = 4;

  int operator()(void* pointer) {
    auto& command = *static_cast<ethtool_rxnfc*>(pointer);
    switch (command.cmd) {
      case ETHTOOL_GRXCLSRLCNT:
        command.rule_cnt = static_cast<std::uint32_t>(rules.size());
        command.data = kPlaces | (chooses ? RX_CLS_LOC_SPECIAL : 0);
        return 0;
      case ETHTOOL_GRXCLSRLALL:
        command.rule_cnt = 0;
        for (const auto& rule : rules) command.rule_locs[command.rule_cnt++] = rule.first;
        command.data = kPlaces;
        return 0;
      case ETHTOOL_GRXCLSRULE:
        command.fs = rules.at(command.fs.location);
        return 0;
      case ETHTOOL_SRXCLSRLINS:
        if (chooses && command.fs.location == RX_CLS_LOC_ANY) command.fs.location = 0;
        if (!enabled || command.fs.location >= kPlaces) return EOPNOTSUPP;
        rules[command.fs.location] = command.fs;
        return 0;
      default:
        return command.cmd == ETHTOOL_SRXCLSRLDEL && rules.erase(command.fs.location) == 1 ? 0 : EINVAL;
    }
  }

  bool enabled = true;
  bool chooses = false;
  std::map<std::uint32_t, ethtool_rx_flow_spec> rules;
};

constexpr Locator kEndpoint{Locator::Type::kIpv4, 40000, {10, 0, 0, 1}};

bool any_place(std::uint32_t /*place*/) { return true; }

TEST(Steering, ARuleTakesAFreePlaceAndLeavesWithItsEndpoint) {
  ModelDriver driver{.rules = {{3, {}}}};
  {
    const SteeringRule rule(std::ref(driver), kEndpoint, 5, [](std::uint32_t place) { return place != 2; });
    ASSERT_TRUE(rule.active());
    const ethtool_rx_flow_spec& added = driver.rules.at(1);
    EXPECT_TRUE(added.flow_type == UDP_V4_FLOW && added.ring_cookie == 5);
    EXPECT_TRUE(added.h_u.udp_ip4_spec.ip4dst == htonl(0x0a000001) &&
                added.h_u.udp_ip4_spec.pdst == htons(40000));
    EXPECT_TRUE(added.m_u.udp_ip4_spec.pdst == 0xffff && added.m_u.udp_ip4_spec.psrc == 0);
  }
  EXPECT_TRUE(driver.rules.size() == 1 && driver.rules.contains(3));

  driver.chooses = true;
  const SteeringRule rule(std::ref(driver), {Locator::Type::kIpv6, 40000, {0xfd}}, 5, any_place);
  EXPECT_EQ(driver.rules.at(0).flow_type, UDP_V6_FLOW);
}

TEST(Steering, AFullOrDisabledTableGivesNoRule) {
  for (ModelDriver driver :
       {ModelDriver{.enabled = false}, {.rules = {{0, {}}, {1, {}}, {2, {}}, {3, {}}}}}) {
    const std::size_t before = driver.rules.size();
    EXPECT_FALSE(SteeringRule(std::ref(driver), kEndpoint, 0, any_place).active());
    EXPECT_EQ(driver.rules.size(), before);
  }
}

TEST(Steering, OnlyTheRulesOfADeadOwnerAreStale) {
  ModelDriver driver;
  const SteeringRule dead(std::ref(driver), kEndpoint, 1, any_place);
  const SteeringRule other_queue(std::ref(driver), {kEndpoint.type, 40001, kEndpoint.host}, 2, any_place);
  const SteeringRule port_in_use(std::ref(driver), {kEndpoint.type, 53, kEndpoint.host}, 1, any_place);
  driver.rules[0] = driver.rules.at(3);
  driver.rules[0].m_u.udp_ip4_spec.psrc = 0xffff;  // the operator's
  SteeringRule::remove_stale(std::ref(driver), kEndpoint, 1,
                             [](std::uint16_t port) { return port >= 40000; });
  EXPECT_TRUE(driver.rules.size() == 3 && !driver.rules.contains(3));
}

TEST(Steering, ARuleReplacesThatOfItsPortsLastOwner) {
  ModelDriver driver;
  const SteeringRule dead(std::ref(driver), kEndpoint, 1, any_place);
  const SteeringRule other_port(std::ref(driver), {kEndpoint.type, 40001, kEndpoint.host}, 1, any_place);
  driver.rules[0] = driver.rules.at(3);
  driver.rules[0].ring_cookie = RX_CLS_FLOW_DISC;  // the operator's
  const SteeringRule heir(std::ref(driver), kEndpoint, 2, any_place);
  EXPECT_TRUE(driver.rules.size() == 3 && driver.rules.contains(0) && driver.rules.at(3).ring_cookie == 2);
}

}  // namespace
}  // namespace spindrift::io::xdp
