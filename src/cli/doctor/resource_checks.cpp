#include <fmt/format.h>
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "cli/doctor/local_checks.h"
#include "cli/doctor/probe_sockets.h"

namespace spindrift::cli::doctor {
namespace {

// It holds a round trip of 250 us at 100 Gb/s, after the kernel's own share.
constexpr std::uint64_t kEnoughBufferBytes = 4 * kMiB;
// Open MPI opens a second one for windows.
constexpr std::uint64_t kEndpointsPerRank = 2;

// Empty when the kernel, or this network namespace, has no such setting.
std::vector<std::uint64_t> read_sysctl(std::string name) {
  std::ranges::replace(name, '.', '/');
  std::vector<std::uint64_t> numbers;
  for (const std::string& word : split(read_file("/proc/sys/" + name).value_or(""), '\t'))
    numbers.push_back(std::strtoull(word.c_str(), nullptr, 10));
  return numbers;
}

// Older kernels show the limit only in the first network namespace. Elsewhere, a socket tells.
std::uint64_t buffer_limit(const char* sysctl, int option) {
  if (const auto limit = read_sysctl(sysctl); !limit.empty()) return limit.front();
  const FileDescriptor trial(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  int doubled = 0;
  socklen_t length = sizeof(doubled);
  io::set_option(trial, SOL_SOCKET, option, 512 * kMiB);
  getsockopt(trial.get(), SOL_SOCKET, option, &doubled, &length);
  return doubled / 2;
}

std::string in_binary_units(std::uint64_t bytes) {
  return bytes < kMiB ? fmt::format("{} KiB", bytes / kKiB) : fmt::format("{} MiB", bytes / kMiB);
}

std::uint64_t source_ports_of_rank(const info::Host& host) {
  const std::size_t rails = host.rails ? host.rails->size() : 1;
  return rails * paths_of_rail(host.in_effect, rails);
}

rlim_t soft_limit(int resource) {
  rlimit limit{};
  getrlimit(resource, &limit);
  return limit.rlim_cur;
}

bool has_capability(unsigned number) {
  __user_cap_header_struct process{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  return syscall(SYS_capget, &process, sets.data()) == 0 &&
         (sets[CAP_TO_INDEX(number)].effective & CAP_TO_MASK(number)) != 0;
}

std::string limit_text(rlim_t limit) { return limit == RLIM_INFINITY ? "unlimited" : std::to_string(limit); }

// The module is often loaded and idle, and rules cannot be read without privilege. So this sends a few
// packets to our own address, each from a new port, and sees whether the table grows.
bool tracks_our_packets(const info::Host& host) {
  constexpr std::uint64_t kFlows = 32;
  const auto entries = [] { return read_sysctl("net.netfilter.nf_conntrack_count").at(0); };
  Locator local = host.rails->front().locator;
  const auto target = ProbeSocket::open_within(local, io::receiving_part(host.in_effect.ports));
  if (!target) return false;
  const std::uint64_t before = entries();
  std::vector<ProbeSocket> senders;
  while (senders.size() < kFlows) {
    auto sender = ProbeSocket::open(local);
    if (!sender) break;
    send_datagram(senders.emplace_back(std::move(*sender)).fd(), target->locator(), {});
  }
  return entries() > before + senders.size() / 2;
}

void judge_queues(const io::Interface& rail, std::size_t queues, const info::Host& host, JobSize job,
                  Check& check) {
  if (rail.locator.type == Locator::Type::kMac) return;  // one rank takes them all
  const std::size_t needed = std::max<std::size_t>(host.in_effect.xdp_queues, 1) * job.ranks_per_host;
  if (job.ranks_per_host == 1 || queues >= needed) return;
  check.warn("few-queues",
             fmt::format("{} ranks want {} queues of {}, which has {}; the kernel carries the packets of a "
                         "rank that gets none",
                         job.ranks_per_host, needed, rail.name, queues),
             fmt::format("ethtool -L {} combined {}, or run fewer ranks on each host", rail.name, needed));
}

}  // namespace

Check check_socket_buffers(const info::Host& host) {
  const std::uint64_t asked = host.in_effect.socket_buffer_bytes;
  const std::uint64_t receive = buffer_limit("net.core.rmem_max", SO_RCVBUF);
  const std::uint64_t send = buffer_limit("net.core.wmem_max", SO_SNDBUF);
  Check check{.name = "buffers",
              .summary = fmt::format("sockets get {} to receive, and up to {} to send",
                                     in_binary_units(std::min(asked, receive)), in_binary_units(send))};
  if (asked < kEnoughBufferBytes) {
    check.warn("small-socket-buffer",
               fmt::format("FI_SPINDRIFT_SOCKET_BUFFER_BYTES asks for {}, which all senders must share",
                           in_binary_units(asked)),
               "unset it");
  }
  Words low;
  Words raised;
  for (const auto& [name, limit] :
       {std::pair("net.core.rmem_max", receive), std::pair("net.core.wmem_max", send)}) {
    if (limit >= kEnoughBufferBytes) continue;
    low.push_back(fmt::format("{} is {}", name, in_binary_units(limit)));
    raised.push_back(fmt::format("{}={}", name, std::max(asked, 2 * kEnoughBufferBytes)));
  }
  if (!low.empty()) {
    check.warn("small-socket-buffer", join(low, " and ") + ", which caps the data in flight",
               "as root: sysctl -w " + join(raised, " ") + "; a file in /etc/sysctl.d keeps it");
  }
  return check;
}

Check check_limits(const info::Host& host, JobSize job) {
  const rlim_t files = soft_limit(RLIMIT_NOFILE);
  const rlim_t threads = soft_limit(RLIMIT_NPROC);
  const rlim_t memory = std::min(soft_limit(RLIMIT_AS), soft_limit(RLIMIT_DATA));
  Check check{
      .name = "limits",
      .summary = fmt::format("open files {}, processes {}, memory {}", limit_text(files), limit_text(threads),
                             memory == RLIM_INFINITY ? "unlimited" : in_binary_units(memory))};
  const char* const everywhere =
      "where ranks start; /etc/security/limits.conf or the batch system sets the most";

  // Paths take at most an eighth of the limit, and shared memory two for each neighbour.
  const std::uint64_t sockets = source_ports_of_rank(host);
  const std::uint64_t files_needed =
      std::max(8 * sockets, sockets + kEndpointsPerRank * 2 * job.ranks_per_host + 64);
  if (files < files_needed) {
    check.warn("low-file-limit",
               fmt::format("a rank may open {} files, and needs {} for {} paths and {} ranks on its host",
                           files, files_needed, sockets, job.ranks_per_host),
               fmt::format("ulimit -n {}, {}", std::bit_ceil(2 * files_needed), everywhere));
  }
  // A rank, its progress threads and those of its MPI.
  if (const std::uint64_t needed = 8ULL * job.ranks_per_host; threads < needed) {
    check.warn("low-process-limit",
               fmt::format("this user may run {} threads, and {} ranks need about {}", threads,
                           job.ranks_per_host, needed),
               fmt::format("ulimit -u {}, {}", std::bit_ceil(2 * needed), everywhere));
  }
  if (const std::uint64_t needed = kEndpointsPerRank * host.in_effect.unexpected_bytes + 512 * kMiB;
      memory < needed) {
    check.warn("low-memory-limit",
               fmt::format("a rank may map {}, and its libraries and unexpected messages alone may take {}",
                           in_binary_units(memory), in_binary_units(needed)),
               fmt::format("ulimit -v unlimited and ulimit -d unlimited, {}", everywhere));
  }
  return check;
}

Check check_bypass(const info::Host& host, JobSize job) {
  if (!host.in_effect.xdp) return {.name = "backend", .summary = "udp, which needs no privilege"};
  Check check{.name = "backend", .summary = "xdp"};
  const char* const cure = "correct that, or unset FI_SPINDRIFT_BACKEND to use kernel sockets";
  const auto module =
      host.software.provider.and_then([](const Path& provider) { return io::load_bypass_module(provider); });
  if (const Result<> usable =
          module.and_then([](const io::BypassModule* loaded) { return loaded->check_host(); });
      !usable)
    check.fail("xdp-unavailable", usable.error().message, cure);
  if (!module || !host.rails) return check;
  const io::Bypass::Options options{.queues = host.in_effect.xdp_queues,
                                    .buffer_bytes = host.in_effect.socket_buffer_bytes};
  // The kernel counts the rings of all a user's ranks against one limit.
  std::uint64_t needed = 0;
  for (const io::Interface& rail : *host.rails) {
    if (rail.standby) continue;
    if (const auto survey = (*module)->survey(rail, options, job.ranks_per_host)) {
      judge_queues(rail, survey->queues, host, job, check);
      needed += survey->locked_bytes;
    } else {
      check.fail("xdp-unavailable", survey.error().message, cure);
    }
  }
  if (const rlim_t limit = soft_limit(RLIMIT_MEMLOCK); limit < needed && !has_capability(CAP_IPC_LOCK)) {
    check.fail("low-lock-limit",
               fmt::format("this user may lock {} of memory, and the rings of {} ranks take {}",
                           in_binary_units(limit), job.ranks_per_host, in_binary_units(needed)),
               "ulimit -l unlimited where ranks start, or give them CAP_IPC_LOCK");
  }
  return check;
}

Check check_ports(const info::Host& host, JobSize job) {
  Check check{.name = "ports"};
  const std::uint64_t endpoints = kEndpointsPerRank * job.ranks_per_host;
  if (const io::PortRange range = host.in_effect.ports; range.size() > 0) {
    const std::size_t sending = io::sending_part(range).size();
    const std::size_t receiving = io::receiving_part(range).size();
    const std::size_t paths = std::min(host.in_effect.paths, kMostPaths);
    check.summary =
        fmt::format("UDP {}-{}: {} for paths, {} for endpoints", range.first, range.last, sending, receiving);
    const std::string cure = fmt::format("widen FI_SPINDRIFT_PORTS, and the firewall, to {} ports",
                                         kMostPaths + std::max<std::uint64_t>(endpoints, kMostPaths));
    if (receiving < endpoints) {
      check.fail("few-ports",
                 fmt::format("{} ranks may open {} endpoints, and {} ports are left for them",
                             job.ranks_per_host, endpoints, receiving),
                 cure);
    } else if (sending < paths) {
      check.warn("few-ports", fmt::format("the range has room for only {} of {} paths", sending, paths),
                 cure);
    }
    return check;
  }
  const auto range = read_sysctl("net.ipv4.ip_local_port_range");
  if (range.size() != 2) return {.name = "ports", .summary = "UDP, any"};
  check.summary = fmt::format("UDP, any from {} to {}", range[0], range[1]);
  const std::uint64_t needed = endpoints + job.ranks_per_host * source_ports_of_rank(host);
  if (const std::uint64_t ports = range[1] - range[0] + 1; ports < needed) {
    check.warn(
        "few-ports",
        fmt::format("{} ranks need {} ports, and the kernel deals out {}", job.ranks_per_host, needed, ports),
        "widen net.ipv4.ip_local_port_range, or set FI_SPINDRIFT_PORTS, whose source ports all ranks share");
  }
  return check;
}

Check check_connection_tracking(const info::Host& host, JobSize job) {
  const auto capacity = read_sysctl("net.netfilter.nf_conntrack_max");
  const auto used = read_sysctl("net.netfilter.nf_conntrack_count");
  if (!host.rails || host.rails->front().locator.type == Locator::Type::kMac)
    return {.name = "conntrack", .summary = "not tried without an IP address"};
  // A full table cannot grow.
  const bool has_table = !capacity.empty() && !used.empty() && capacity[0] > 0;
  if (!has_table || (used[0] < capacity[0] / 10 * 9 && !tracks_our_packets(host)))
    return {.name = "conntrack", .summary = "our packets are not tracked"};

  // One entry for each pair of a source port and an endpoint, in each direction, when all talk to all.
  const bool has_range = host.in_effect.ports.size() > 0;
  const std::uint64_t needed = 2 * source_ports_of_rank(host) * job.ranks_per_host * (job.hosts - 1);
  Check check{.name = "conntrack",
              .summary = fmt::format("{} of {} entries are in use; {} hosts of {} ranks add up to {}",
                                     used[0], capacity[0], job.hosts, job.ranks_per_host, needed)};
  if (used[0] + needed <= capacity[0]) return check;
  const std::string ports =
      has_range ? fmt::format("{}-{}", host.in_effect.ports.first, host.in_effect.ports.last) : "FIRST-LAST";
  check.warn("conntrack-table",
             "spraying would fill the connection tracker's table, which then drops packets",
             fmt::format(
                 "{}exempt those ports, as root: nft 'table inet spindrift {{ chain in {{ type filter hook "
                 "prerouting "
                 "priority raw; udp dport {} notrack; }}; chain out {{ type filter hook output priority raw; "
                 "udp dport {} notrack; }}; }}'; or: sysctl -w net.netfilter.nf_conntrack_max={}",
                 has_range ? "" : "set FI_SPINDRIFT_PORTS=FIRST-LAST and ", ports, ports,
                 std::bit_ceil(used[0] + needed)));
  return check;
}

}  // namespace spindrift::cli::doctor
