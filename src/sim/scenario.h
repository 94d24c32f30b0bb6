#pragma once

// Everything that decides one run. sim/input/settings_table.cpp names and explains each field.

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/nanos.h"

namespace spindrift::sim {

// To the fabric and the transports, each NIC is a host of its own.
using Host = std::uint32_t;

inline constexpr std::uint32_t kMaxHosts = 65'536;
inline constexpr std::uint32_t kMaxRanksPerHost = 256;
inline constexpr std::uint32_t kMaxRadix = 4'096;
inline constexpr std::uint64_t kMaxLinks = 1'000'000;
inline constexpr std::uint64_t kMaxFlows = 10'000'000;
inline constexpr std::uint64_t kMaxConnections = 2'000'000;
inline constexpr std::uint64_t kMaxFlowBytes = 100'000'000'000;
inline constexpr std::uint64_t kMaxBufferBytes = 1'000'000'000;
inline constexpr std::uint64_t kMaxPackets = 4'000'000'000;
inline constexpr Nanos kMaxTimeNs = 3'600 * kSecond;
inline constexpr Nanos kMaxDelayNs = 100 * kMillisecond;
inline constexpr double kMinGbps = 0.001;
inline constexpr double kMaxGbps = 6'400;

// A level of switches (leaves, spines or cores), with the links below it.
struct Tier {
  double gbps = 100;
  Nanos link_delay_ns = kMicrosecond;
  Nanos switch_delay_ns = 0;
  std::uint32_t down_buffer_bytes = 0;
  std::uint32_t up_buffer_bytes = 0;
};

// Hosts with a NIC for each GPU, and a switched link between their GPUs.
struct Gpus {
  std::uint32_t hosts = 0;
  std::uint32_t per_host = 1;
  bool on_rails = true;  // a leaf joins the same NIC of several hosts; else all NICs of a host
  double link_gbps = 2'960;
  Nanos link_delay_ns = 3'400;

  std::uint32_t count() const { return hosts * per_host; }
};

// A folded Clos network. With two tiers there is one pod, and with one tier one leaf.
struct Shape {
  std::uint32_t tiers = 3;
  std::uint32_t hosts = 0;  // ports for NICs; the last leaves of rails may have some to spare
  std::uint32_t hosts_per_leaf = 0;
  std::uint32_t leaves_per_pod = 0;
  std::uint32_t leaf_uplinks = 0;
  std::uint32_t spine_uplinks = 0;
  std::uint32_t spine_bundle = 1;  // parallel links between a leaf and a spine
  std::uint32_t core_bundle = 1;
  std::array<Tier, 3> tier;
  Gpus gpus;

  std::uint32_t pods() const { return (hosts - 1) / (hosts_per_leaf * leaves_per_pod) + 1; }
  std::uint32_t leaves() const { return pods() * leaves_per_pod; }
  std::uint32_t spines_per_pod() const { return leaf_uplinks / spine_bundle; }
  std::uint32_t spines() const { return pods() * spines_per_pod(); }

  // GPUs are numbered host by host.
  Host nic_of(std::uint32_t gpu) const {
    if (!gpus.on_rails) return gpu;
    const std::uint32_t host = gpu / gpus.per_host;
    const std::uint32_t leaf = host / hosts_per_leaf * gpus.per_host + gpu % gpus.per_host;
    return leaf * hosts_per_leaf + host % hosts_per_leaf;
  }

  std::uint32_t gpu_of(Host nic) const {
    if (!gpus.on_rails) return nic;
    const std::uint32_t leaf = nic / hosts_per_leaf;
    return (leaf / gpus.per_host * hosts_per_leaf + nic % hosts_per_leaf) * gpus.per_host +
           leaf % gpus.per_host;
  }

  bool share_a_host(Host one, Host other) const {
    return gpu_of(one) / gpus.per_host == gpu_of(other) / gpus.per_host;
  }
};

// What is not given follows from the transport.
struct Marking {
  bool enabled = true;
  std::optional<std::uint32_t> min_bytes;
  std::optional<std::uint32_t> max_bytes;
  std::optional<double> probability;
};

// Hockney's model: a message of n bytes takes alpha + beta n, besides what the network adds.
struct HostCosts {
  Nanos alpha_ns = 0;
  double beta_ns_per_byte = 0;
};

// What a stack in software pays, on a core of its own for each rank. docs/simulator-models.md has the fit.
struct KernelCosts {
  Nanos delay_ns = 600;  // on the way out, and again on the way in
  Nanos call_ns = 2'500;
  Nanos packet_ns = 40;
  double ns_per_byte = 0.15;
  Nanos coalescing_ns = 0;
};

struct Fault {
  enum class Kind : std::uint8_t { kDead, kDown, kSlow, kLossy, kStall };

  Kind kind = Kind::kDead;
  Nanos at = 0;
  Nanos until = kNever;
  std::vector<std::uint32_t> links;  // sorted, as Topology numbers them; a host's has the host's number
  double gbps = 0;
  Nanos delay_ns = 0;
  double loss = 0;
  std::uint32_t drop_every = 0;
};

// The first two run the same code: in a NIC like EFA's, and on kernel sockets as Spindrift ships it.
enum class TransportKind : std::uint8_t { kSrd, kSpindrift, kRoce, kInfiniband, kTcp };

constexpr bool is_software(TransportKind kind) {
  return kind == TransportKind::kSpindrift || kind == TransportKind::kTcp;
}

struct SrdOptions {
  std::optional<std::uint32_t> paths;

  // On sockets.
  std::uint32_t ranks = 1;
  std::uint64_t socket_bytes = 3'000'000;
  std::uint64_t nic_queue_bytes = kMaxBufferBytes;
};

struct RoceOptions {
  enum class Control : std::uint8_t { kNone, kDcqcn, kHpcc };
  enum class Recovery : std::uint8_t { kGoBackN, kGoBack0 };
  Control control = Control::kDcqcn;
  Recovery recovery = Recovery::kGoBackN;
  bool pfc = true;
  bool window = false;
  std::uint32_t queue_pairs = 4;
  std::optional<std::uint32_t> pause_bytes;
  Nanos timeout_ns = 4096 << 14;
};

struct InfinibandOptions {
  bool adaptive_routing = true;
  Nanos timeout_ns = 4096 << 14;
};

struct TcpOptions {
  enum class Control : std::uint8_t { kCubic, kDctcp, kBbr };
  Control control = Control::kCubic;
  Nanos min_rto_ns = 200 * kMillisecond;
  Nanos tick_ns = 4 * kMillisecond;
  std::uint32_t connections = 1;
  std::uint64_t window_bytes = 4 << 20;
};

// Flows that start at given times, or when others end.
struct Traffic {
  static constexpr std::uint32_t kNoTrigger = UINT32_MAX;
  static constexpr std::uint64_t kEndless = 0;  // it runs until the time limit

  struct Flow {
    Host from = 0;
    Host to = 0;
    std::uint64_t bytes = 0;  // or kEndless
    Nanos start_at = 0;
    std::uint32_t started_by = kNoTrigger;  // these three index `triggers`
    std::uint32_t fires_when_sent = kNoTrigger;
    std::uint32_t fires_when_received = kNoTrigger;
    std::uint32_t id = 0;  // as its file gives it
  };

  struct Trigger {
    bool one_at_a_time = false;  // each firing starts the next flow that waits; else one starts them all
    std::uint32_t firings_needed = 1;
  };

  std::vector<Flow> flows;
  std::vector<Trigger> triggers;
  std::vector<std::string> names;  // empty, or one for each flow

  bool has_endless_flows() const { return std::ranges::count(flows, kEndless, &Flow::bytes) > 0; }
};

// A cumulative distribution, linear between its points.
struct SizeDistribution {
  struct Point {
    double bytes = 0;
    double share = 0;
  };
  std::vector<Point> points;
};

struct Workload {
  enum class Kind : std::uint8_t {
    kPermutation,
    kIncast,
    kAllToAll,
    kRing,
    kRecursiveDoubling,
    kHalo,
    kPoisson,
    kAllReduce,
    kAllGather,
    kReduceScatter,
    kNcclAllToAll,
    kListed,
  };
  enum class Scaling : std::uint8_t { kWeak, kStrong };
  enum class Algorithm : std::uint8_t { kRing, kTree };

  Kind kind = Kind::kPermutation;
  std::uint32_t ranks = 0;
  bool scattered = false;
  std::uint64_t bytes = 2'000'000;

  // Of a job that runs in steps.
  std::uint32_t steps = 1;
  std::uint32_t parallel = 8;
  Nanos compute_ns = 0;
  double jitter = 0;
  double serial_share = 0;
  Scaling scaling = Scaling::kWeak;

  // Of a collective.
  Algorithm algorithm = Algorithm::kRing;
  std::optional<std::uint64_t> sample_bytes;  // for each NIC

  // Of Poisson arrivals.
  double load = 0.3;
  Nanos duration_ns = kMillisecond;
  SizeDistribution sizes;

  std::shared_ptr<const Traffic> listed;

  bool in_steps() const { return kind < Kind::kPoisson; }
  bool is_collective() const { return kind > Kind::kPoisson && kind < Kind::kListed; }
};

struct Scenario {
  TransportKind transport = TransportKind::kSrd;
  std::uint64_t seed = 1;
  Nanos time_limit_ns = kNever;
  Shape shape;
  std::uint32_t payload_bytes = 4096;
  Marking marking;
  HostCosts host;
  KernelCosts kernel;
  std::vector<Fault> faults;
  Workload workload;
  SrdOptions srd;
  RoceOptions roce;
  InfinibandOptions infiniband;
  TcpOptions tcp;
  std::set<std::string, std::less<>> given;  // the keys of the settings that the user chose

  // That a pair of ranks spreads its messages over.
  std::uint32_t connections_per_pair() const {
    if (transport == TransportKind::kRoce) return roce.queue_pairs;
    return transport == TransportKind::kTcp ? tcp.connections : 1;
  }
};

}  // namespace spindrift::sim
