#include "io/xdp/nic.h"

#include <fmt/format.h>
#include <linux/bpf.h>
#include <sys/stat.h>

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "io/xdp/lease.h"

namespace spindrift::io::xdp {
namespace {

constexpr std::uint32_t kSendBuffers = 512;
constexpr std::size_t kLeastReceiveBuffers = 512;
constexpr std::size_t kMostReceiveBuffers = 16384;
constexpr std::uint16_t kFirstEphemeralPort = 32768;

// As the launcher tells it. Slurm's is a list, which starts with the fullest host.
std::size_t ranks_on_this_host() {
  for (const char* name :
       {"OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "LOCAL_WORLD_SIZE", "SLURM_STEP_TASKS_PER_NODE"}) {
    const char* value = std::getenv(name);
    if (const std::size_t ranks = value != nullptr ? std::strtoul(value, nullptr, 10) : 0; ranks > 0)
      return ranks;
  }
  return 1;
}

// The kernel allows these two sizes.
std::uint32_t buffer_bytes_for(std::size_t mtu) {
  return XDP_PACKET_HEADROOM + kEthernetBytes + mtu <= 2 * kKiB ? 2 * kKiB : 4 * kKiB;
}

}  // namespace

Result<std::shared_ptr<Nic>> Nic::share(const Interface& interface, const Bypass::Options& options) {
  static auto& by_place = *new std::map<std::pair<ino_t, unsigned>, std::weak_ptr<Nic>>;
  struct stat network {};
  stat("/proc/thread-self/ns/net", &network);
  std::weak_ptr<Nic>& known = by_place[{network.st_ino, interface.index}];
  if (auto nic = known.lock(); nic && !nic->stamp_.inherited()) return nic;

  auto nic = std::make_shared<Nic>(interface);
  if (auto usable = nic->check_ethernet(); !usable) return tl::unexpected(usable.error());
  auto filter = SharedFilter::join(interface, nic->all_queues(), options);
  if (!filter) return tl::unexpected(filter.error());
  nic->filter_ = std::move(*filter);
  if (auto claimed = nic->claim_queues(options); !claimed) return tl::unexpected(claimed.error());
  known = nic;
  return nic;
}

Result<Bypass::Survey> Nic::survey(const Interface& interface, const Bypass::Options& options,
                                   std::size_t ranks) {
  Nic nic(interface);
  if (auto usable = nic.check_ethernet(); !usable) return tl::unexpected(usable.error());
  nic.steers_ = nic.device_.has_flow_rules_on();
  const std::size_t each = nic.queues_of_rank(options, ranks);
  const std::size_t taken = std::min(each * ranks, nic.all_queues());
  const std::size_t senders = (taken + each - 1) / each;
  const std::size_t buffers = taken * nic.receive_buffers(options, each) + senders * kSendBuffers;
  return Bypass::Survey{.queues = nic.all_queues(), .locked_bytes = buffers * nic.buffer_bytes_};
}

Nic::Nic(const Interface& interface)
    : interface_(interface),
      device_(interface.name),
      counts_(device_.queues()),
      buffer_bytes_(buffer_bytes_for(interface.mtu)) {}

Result<> Nic::check_ethernet() const {
  if (Mac mac{}; device_.read_mac(mac)) return {};
  return fail(
      fmt::format("{} is not an Ethernet interface; name one with FI_SPINDRIFT_IFACE", interface_.name));
}

std::size_t Nic::queues_of_rank(const Bypass::Options& options, std::size_t ranks) const {
  if (interface_.locator.type == Locator::Type::kMac) return all_queues();
  if (options.queues > 0) return std::min(options.queues, all_queues());
  return steers_ ? 1 : std::max<std::size_t>(all_queues() / ranks, 1);
}

// For each of a rank's queues. A socket's buffer is charged about twice a packet's size.
std::uint32_t Nic::receive_buffers(const Bypass::Options& options, std::size_t queues) const {
  const std::size_t buffers = std::bit_floor(options.buffer_bytes / 2 / buffer_bytes_ / queues);
  return static_cast<std::uint32_t>(std::clamp(buffers, kLeastReceiveBuffers, kMostReceiveBuffers));
}

Result<> Nic::claim_queues(const Bypass::Options& options) {
  if (interface_.locator.type == Locator::Type::kMac) {
    // The kernel would drop what lands on a queue that is not ours.
    if (auto claimed = claim_up_to(all_queues(), options); !claimed || queues_.size() == all_queues())
      return claimed;
    return fail(
        fmt::format("another process has {0}, and an interface with no IP address serves one; run one "
                    "rank for each such interface, or give {0} an address",
                    interface_.name));
  }
  // A trial rule shows whether one queue will do.
  steers_ = all_queues() > 1 && options.queues <= 1 && add_rule(interface_.locator, 0) != nullptr;
  return claim_up_to(queues_of_rank(options, ranks_on_this_host()), options);
}

Result<> Nic::claim_up_to(std::size_t count, const Bypass::Options& options) {
  Queue::Shape shape{.buffer_bytes = buffer_bytes_,
                     .receive_buffers = receive_buffers(options, count),
                     .mode = filter().generic ? XdpMode::kGeneric : options.mode};
  const auto is_abandoned = [&](std::uint16_t port) {
    Locator endpoint = interface_.locator;
    endpoint.port = port;
    const bool we_may_use =
        port >= kFirstEphemeralPort || (port >= options.ports.first && port <= options.ports.last);
    return we_may_use && open_udp_socket(endpoint, interface_.index).has_value();
  };
  for (std::uint32_t id = 0; id < all_queues() && queues_.size() < count; ++id) {
    shape.send_buffers = queues_.empty() && id < counts_.sending ? kSendBuffers : 0;
    auto queue = Queue::claim(interface_, id, shape);
    if (!queue) return tl::unexpected(queue.error());
    if (*queue == nullptr) continue;
    filter().clear_queue(id);
    SteeringRule::remove_stale(ethtool(), interface_.locator, id, is_abandoned);
    queues_.push_back(std::move(*queue));
  }
  return {};
}

XdpMode Nic::mode() const {
  if (filter().generic) return XdpMode::kGeneric;
  return !queues_.empty() && queues_.front()->zero_copy() ? XdpMode::kZeroCopy : XdpMode::kCopy;
}

std::size_t Nic::max_packet_bytes() const {
  return buffer_bytes_ - XDP_PACKET_HEADROOM - payload_offset(interface_.locator.type);
}

std::unique_ptr<SteeringRule> Nic::steer(const Locator& endpoint) {
  return steers_ && !queues_.empty() ? add_rule(endpoint, queues_.front()->id()) : nullptr;
}

std::unique_ptr<SteeringRule> Nic::add_rule(const Locator& endpoint, std::uint32_t queue) {
  auto rule = std::make_unique<SteeringRule>(ethtool(), endpoint, queue, [&](std::uint32_t place) {
    PrivateDescriptor& lease = rule_leases_[place];
    if (!lease.valid()) lease = take_lease(interface_.index, fmt::format("rule-{}", place));
    return lease.valid();
  });
  return rule->active() ? std::move(rule) : nullptr;
}

Ethtool Nic::ethtool() const {
  return [this](void* command) { return device_.ethtool(command); };
}

}  // namespace spindrift::io::xdp
