#include "io/xdp/steering.h"

#include <linux/ethtool.h>
#include <netinet/in.h>

#include <cstring>
#include <set>
#include <vector>

namespace spindrift::io::xdp {
namespace {

struct RuleTable {
  std::set<std::uint32_t> used;
  std::uint32_t size = 0;
  bool driver_chooses = false;  // the place of a new rule
};

std::optional<RuleTable> read_rule_table(const Ethtool& ethtool) {
  constexpr std::uint32_t kRoomForLatecomers = 256;
  ethtool_rxnfc count{.cmd = ETHTOOL_GRXCLSRLCNT};
  if (ethtool(&count) != 0) return std::nullopt;
  const std::uint32_t room = count.rule_cnt + kRoomForLatecomers;
  std::vector<std::uint64_t> memory(sizeof(ethtool_rxnfc) / sizeof(std::uint64_t) + room);
  auto* list = reinterpret_cast<ethtool_rxnfc*>(memory.data());
  list->cmd = ETHTOOL_GRXCLSRLALL;
  list->rule_cnt = room;
  if (ethtool(list) != 0) return std::nullopt;
  return RuleTable{.used = {list->rule_locs, list->rule_locs + list->rule_cnt},
                   .size = static_cast<std::uint32_t>(list->data),
                   .driver_chooses = (count.data & RX_CLS_LOC_SPECIAL) != 0};
}

ethtool_rx_flow_spec rule_for(const Locator& endpoint, std::uint32_t queue) {
  ethtool_rx_flow_spec rule;
  std::memset(&rule, 0, sizeof(rule));
  const auto match = [&](auto& value, auto& mask, auto host) {
    std::memcpy(&(value.*host), endpoint.host.data(), sizeof(value.*host));
    std::memset(&(mask.*host), 0xff, sizeof(mask.*host));
    value.pdst = htons(endpoint.port);
    mask.pdst = UINT16_MAX;
  };
  if (endpoint.type == Locator::Type::kIpv4) {
    rule.flow_type = UDP_V4_FLOW;
    match(rule.h_u.udp_ip4_spec, rule.m_u.udp_ip4_spec, &ethtool_tcpip4_spec::ip4dst);
  } else {
    rule.flow_type = UDP_V6_FLOW;
    match(rule.h_u.udp_ip6_spec, rule.m_u.udp_ip6_spec, &ethtool_tcpip6_spec::ip6dst);
  }
  rule.ring_cookie = queue;
  return rule;
}

bool rules_agree(const ethtool_rx_flow_spec& one, const ethtool_rx_flow_spec& other) {
  return one.flow_type == other.flow_type && one.ring_cookie == other.ring_cookie &&
         std::memcmp(one.h_u.hdata, other.h_u.hdata, sizeof(one.h_u.hdata)) == 0 &&
         std::memcmp(one.m_u.hdata, other.m_u.hdata, sizeof(one.m_u.hdata)) == 0;
}

void delete_rule(const Ethtool& ethtool, std::uint32_t place) {
  ethtool_rxnfc command{.cmd = ETHTOOL_SRXCLSRLDEL, .fs = {.location = place}};
  ethtool(&command);
}

// Of those that are like ours, for that host.
void remove_rules_if(const Ethtool& ethtool, const Locator& host,
                     const std::function<bool(std::uint16_t port, std::uint32_t queue)>& is_stale) {
  const auto table = host.type == Locator::Type::kMac ? std::nullopt : read_rule_table(ethtool);
  if (!table) return;
  for (const std::uint32_t place : table->used) {
    ethtool_rxnfc found{.cmd = ETHTOOL_GRXCLSRULE, .fs = {.location = place}};
    if (ethtool(&found) != 0) continue;
    Locator endpoint = host;
    endpoint.port = ntohs(host.type == Locator::Type::kIpv4 ? found.fs.h_u.udp_ip4_spec.pdst
                                                            : found.fs.h_u.udp_ip6_spec.pdst);
    const auto queue = static_cast<std::uint32_t>(found.fs.ring_cookie);
    if (rules_agree(found.fs, rule_for(endpoint, queue)) && is_stale(endpoint.port, queue))
      delete_rule(ethtool, place);
  }
}

}  // namespace

SteeringRule::SteeringRule(Ethtool ethtool, const Locator& endpoint, std::uint32_t queue,
                           const std::function<bool(std::uint32_t)>& reserve)
    : ethtool_(std::move(ethtool)) {
  remove_rules_if(ethtool_, endpoint,
                  [&](std::uint16_t port, std::uint32_t /*queue*/) { return port == endpoint.port; });
  const auto table = endpoint.type == Locator::Type::kMac ? std::nullopt : read_rule_table(ethtool_);
  if (!table) return;
  ethtool_rxnfc command{.cmd = ETHTOOL_SRXCLSRLINS, .fs = rule_for(endpoint, queue)};
  command.fs.location = RX_CLS_LOC_ANY;
  if (!table->driver_chooses) {
    // From the end, where the operator's own rules come first.
    std::uint32_t end = table->size;
    while (end > 0 && (table->used.contains(end - 1) || !reserve(end - 1))) --end;
    if (end == 0) return;
    command.fs.location = end - 1;
  }
  if (ethtool_(&command) == 0) place_ = command.fs.location;
}

SteeringRule::~SteeringRule() {
  if (place_ && !stamp_.inherited()) delete_rule(ethtool_, *place_);
}

void SteeringRule::remove_stale(const Ethtool& ethtool, const Locator& host, std::uint32_t queue,
                                const std::function<bool(std::uint16_t)>& is_abandoned) {
  remove_rules_if(ethtool, host, [&](std::uint16_t port, std::uint32_t target) {
    return target == queue && is_abandoned(port);
  });
}

}  // namespace spindrift::io::xdp
