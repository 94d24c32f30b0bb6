#include "cli/doctor/route_trace.h"

#include <linux/errqueue.h>
#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#include <set>

#include "cli/system/text.h"
#include "io/clock.h"

namespace spindrift::cli::doctor {
namespace {

constexpr unsigned kMostTracedHops = 8;
// A switch writes its complaints with its slow processor.
constexpr Nanos kComplaintDelayNs = 40 * kMillisecond;
// Routers ration them too, Linux to six at once. With fewer than this, others may have stayed silent.
constexpr std::ptrdiff_t kEnoughComplaints = 4;
// Of a leaf, a spine and a leaf. Fewer routers leave no choice but parallel links, which look like one.
constexpr unsigned kLeastHopsWithChoice = 3;

// Without it, a socket's ICMP errors are thrown away; with it, they also fail its next send.
void keep_errors(int socket, const Locator& local, int keep) {
  const bool is_ipv4 = local.type == Locator::Type::kIpv4;
  const int room = 64 * kKiB;
  setsockopt(socket, SOL_SOCKET, SO_RCVBUF, &room, sizeof(room));
  setsockopt(socket, is_ipv4 ? IPPROTO_IP : IPPROTO_IPV6, is_ipv4 ? IP_RECVERR : IPV6_RECVERR, &keep,
             sizeof(keep));
}

// The router that reported an expired packet, if the socket's next error is that.
std::string take_complaint(int socket) {
  struct {
    alignas(cmsghdr) std::array<std::byte, CMSG_LEN(0)> header;
    sock_extended_err error;
    sockaddr_in6 router;
  } complaint{};
  msghdr message{.msg_control = &complaint, .msg_controllen = sizeof(complaint)};
  if (recvmsg(socket, &message, MSG_ERRQUEUE) < 0) return "";
  const sock_extended_err& error = complaint.error;
  const bool expired = (error.ee_origin == SO_EE_ORIGIN_ICMP && error.ee_type == ICMP_TIME_EXCEEDED) ||
                       (error.ee_origin == SO_EE_ORIGIN_ICMP6 && error.ee_type == ICMP6_TIME_EXCEEDED);
  const auto router = io::ip_locator(reinterpret_cast<const sockaddr*>(&complaint.router));
  return expired && router ? io::host_text(*router) : "";
}

// The router of each path at this distance; empty where none spoke up.
Words routers_at(unsigned hop, io::PathSockets& sockets, const Message& packet, const RailReport& report) {
  for (std::size_t path = 0; path < sockets.size(); ++path) {
    keep_errors(sockets[path].fd(), report.local, 1);
    set_hop_limit(sockets[path].fd(), report.local, static_cast<int>(hop));
    send_datagram(sockets[path].fd(), report.remote, packet);
  }
  wait_for_input({}, io::now() + kComplaintDelayNs);
  Words routers;
  for (std::size_t path = 0; path < sockets.size(); ++path) {
    routers.push_back(take_complaint(sockets[path].fd()));
    keep_errors(sockets[path].fd(), report.local, 0);
  }
  return routers;
}

}  // namespace

void set_hop_limit(int socket, const Locator& local, int hops) {
  const bool is_ipv4 = local.type == Locator::Type::kIpv4;
  setsockopt(socket, is_ipv4 ? IPPROTO_IP : IPPROTO_IPV6, is_ipv4 ? IP_TTL : IPV6_UNICAST_HOPS, &hops,
             sizeof(hops));
}

void trace_routes(io::PathSockets& sockets, Header header, RailReport& report) {
  const unsigned hops = report.hops.value_or(0);
  if (hops < 2) return;
  header.kind = ProbeKind::kTrace;
  std::size_t most_routers = 1;
  bool all_spoke = hops <= kMostTracedHops;
  for (unsigned hop = 1; hop <= std::min(hops, kMostTracedHops); ++hop) {
    const Words routers = routers_at(hop, sockets, encode(header, ProbeTiming()), report);
    all_spoke &= std::ssize(routers) - std::ranges::count(routers, "") >= kEnoughComplaints;
    std::set<std::string> distinct(routers.begin(), routers.end());
    distinct.erase("");
    if (distinct.size() <= most_routers) continue;
    most_routers = distinct.size();
    for (std::size_t path = 0; path < routers.size(); ++path) report.paths[path].via = routers[path];
  }
  if (most_routers > 1 || (all_spoke && hops >= kLeastHopsWithChoice)) report.routes = most_routers;
}

}  // namespace spindrift::cli::doctor
