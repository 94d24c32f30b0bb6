#include <array>

#include "sim/input/settings.h"

namespace spindrift::sim {
namespace {

// Choices are in the order of their enumerators in sim/scenario.h.
constexpr auto kSettings = std::to_array<SettingInfo>({
    {"name", "--name", "TEXT", "A title for the report; in a case, the name of its column"},
    {"transport", "--transport", "LIST",
     "Any of srd (a NIC like EFA's), spindrift (SRD on sockets), roce, infiniband or ib, and tcp (all)"},
    {"seed", "--seed", "N", "For traffic, placement, hashing and faults (1)"},
    {"seeds", "--seeds", "N", "Repeat each run with this many seeds, and show the spread (1)"},
    {"time_limit", "--time-limit", "TIME", "Stop at this simulated time (never; 1ms with an endless flow)"},

    {"fabric.topology", "--topology", "FILE",
     "An htsim .topo file, in place of the flags for the fabric's shape"},
    {"fabric.hosts", "--hosts", "N", "Hosts in the fabric (as many as the job has, or enough for 128 ranks)"},
    {"fabric.tiers", "--tiers", "N", "1 for one switch, 2 for leaves and spines, 3 for a fat tree (3)"},
    {"fabric.hosts_per_leaf", "--hosts-per-leaf", "N",
     "A leaf's ports for NICs (half the ports of the smallest switch that will do)"},
    {"fabric.leaves_per_pod", "--leaves-per-pod", "N",
     "With three tiers (as many as hosts per leaf, in whole sets of rails)"},
    {"fabric.leaf_uplinks", "--leaf-uplinks", "N",
     "A leaf's ports for spines, in place of --oversubscription"},
    {"fabric.oversubscription", "--oversubscription", "X",
     "A leaf's capacity downward over that upward, as in 2:1 (1)"},
    {"fabric.core_oversubscription", "--core-oversubscription", "X",
     "The same for a spine of three tiers (1)"},
    {"fabric.wiring", "--wiring", "hosts|rails",
     "Whether a leaf joins all NICs of a host, or the same NIC of several (rails)"},
    {"fabric.link_speed", "--link-speed", "SPEED", "The speed of every link (100Gbps)"},
    {"fabric.uplink_speed", "--uplink-speed", "SPEED",
     "The speed of the links between switches, if it differs"},
    {"fabric.link_delay", "--link-delay", "TIME", "The delay of every link (1us)"},
    {"fabric.switch_delay", "--switch-delay", "TIME", "The delay of every switch (0)"},
    {"fabric.buffer", "--buffer", "SIZE",
     "The buffer of every switch port (350KB, and as much for each 100Gbps of a faster link)"},
    {"fabric.edge_buffer", "--edge-buffer", "SIZE", "The buffer of the ports that face hosts, if it differs"},
    {"fabric.payload", "--payload", "SIZE", "The size of a full packet, without headers (4096)"},
    {"fabric.ecn", "--ecn", "on|off", "Whether switches mark (on)"},
    {"fabric.ecn_min", "--ecn-min", "SIZE",
     "The queue at which marking begins (by the transport and the link's speed)"},
    {"fabric.ecn_max", "--ecn-max", "SIZE", "The queue from which every packet is marked (likewise)"},
    {"fabric.ecn_probability", "--ecn-probability", "SHARE",
     "The chance of a mark just below --ecn-max (roce 20%, else 100%)"},

    {"host.gpus", "--gpus-per-host", "N", "GPUs in a host, each with a rank and a NIC of its own (1)"},
    {"host.gpu_link_speed", "--gpu-link-speed", "SPEED",
     "The speed of each GPU's link inside its host (370GB/s)"},
    {"host.gpu_link_delay", "--gpu-link-delay", "TIME", "The delay from one GPU to another (3.4us)"},
    {"host.kernel", "--kernel", "on|off",
     "Whether spindrift and tcp pay the kernel's delay and costs by default (on)"},
    {"host.kernel_delay", "--kernel-delay", "TIME",
     "The kernel's delay on the way out, and again on the way in (0.6us)"},
    {"host.call_cost", "--call-cost", "TIME", "A core's time for each system call (2.5us)"},
    {"host.packet_cost", "--packet-cost", "TIME", "A core's time for each packet (40ns)"},
    {"host.byte_cost", "--byte-cost", "COST", "A core's time for each byte (0.15ns/B)"},
    {"host.coalescing", "--coalescing", "TIME", "For spindrift and tcp: from a packet to its interrupt (0)"},
    {"host.alpha", "--alpha", "TIME", "What two hosts add to a message's one-way time, on any transport (0)"},
    {"host.beta", "--beta", "COST", "A host's time per byte, as in 0.3ns/B, or its top speed (0)"},

    {"workload.kind", "--workload",
     "permutation|incast|all-to-all|ring|recursive-doubling|halo|poisson|all-reduce|all-gather|reduce-"
     "scatter|nccl-all-to-all",
     "The pattern of traffic (permutation)"},
    {"workload.traffic", "--traffic", "FILE", "An htsim .cm file, in place of a kind"},
    {"workload.start_unit", "--start-unit", "us|ps", "The unit of `start` in that file (us)"},
    {"workload.ranks", "--ranks", "N", "Hosts in the job, or GPUs where hosts have several (all)"},
    {"workload.placement", "--placement", "packed|scattered", "On the first hosts, or at random (packed)"},
    {"workload.size", "--size", "SIZE", "The size of a message, or of a collective's whole vector (2MB)"},
    {"workload.algorithm", "--algorithm", "ring|tree", "The all-reduce's algorithm (ring)"},
    {"workload.sample", "--sample", "SIZE",
     "What each NIC sends of a larger collective, or `all` (8GB over all NICs, and at least 16MB)"},
    {"workload.steps", "--steps", "N", "Times that the job computes and then communicates (1)"},
    {"workload.parallel", "--parallel", "N", "Peers that a rank sends to at once in an all-to-all (8)"},
    {"workload.compute", "--compute", "TIME", "The computing time of one step, on a single host (0)"},
    {"workload.jitter", "--jitter", "SHARE", "The mean of an exponential delay, as a share of compute (0)"},
    {"workload.serial", "--serial", "SHARE", "The share of computing that more hosts do not shorten (0)"},
    {"workload.scaling", "--scaling", "weak|strong", "Whether the problem grows with the hosts (weak)"},
    {"workload.sizes", "--sizes", "FILE", "The flow-size distribution of Poisson arrivals (all of one size)"},
    {"workload.load", "--load", "SHARE", "The share of the hosts' links that Poisson arrivals fill (30%)"},
    {"workload.duration", "--duration", "TIME", "How long Poisson arrivals go on (1ms)"},

    {"srd.mode", "--srd-mode", "nic|sockets", "With sockets, srd is the same as spindrift (nic)"},
    {"srd.paths", "--srd-paths", "N", "Source ports (nic 256, sockets 64)"},
    {"srd.ranks", "--srd-ranks", "N", "With sockets: ranks on each host, whose pairs share each flow (1)"},
    {"srd.coalescing", "--srd-coalescing", "TIME", "With sockets: in place of host.coalescing"},
    {"srd.socket_buffer", "--srd-socket-buffer", "SIZE", "With sockets: what can wait for one rank (3MB)"},
    {"srd.nic_queue", "--srd-nic-queue", "SIZE", "With sockets: what can wait to leave a host (1GB)"},
    {"srd.call_cost", "--srd-call-cost", "TIME", "With sockets: in place of host.call_cost"},
    {"srd.byte_cost", "--srd-byte-cost", "COST", "With sockets: in place of host.byte_cost"},

    {"roce.cc", "--roce-cc", "none|dcqcn|hpcc", "Congestion control (dcqcn)"},
    {"roce.queue_pairs", "--roce-queue-pairs", "N",
     "Between two ranks, each on a path of its own (4; 1 for listed or Poisson flows, and outside "
     "collectives without cc)"},
    {"roce.window", "--roce-window", "on|off", "Limit DCQCN to its rate times the base round trip (off)"},
    {"roce.pfc", "--roce-pfc", "on|off", "Priority flow control (on)"},
    {"roce.pause_at", "--roce-pause-at", "SIZE",
     "PFC's threshold (the buffer less headroom; 15 packets without cc)"},
    {"roce.recovery", "--roce-recovery", "go-back-n|go-back-0", "After a loss (go-back-n)"},
    {"roce.timeout", "--roce-timeout", "TIME", "For an acknowledgement (67ms)"},

    {"infiniband.adaptive_routing", "--infiniband-adaptive-routing", "on|off",
     "Each packet takes the least loaded port (on)"},
    {"infiniband.timeout", "--infiniband-timeout", "TIME", "For an acknowledgement (67ms)"},

    {"tcp.cc", "--tcp-cc", "cubic|dctcp|bbr", "Congestion control (cubic)"},
    {"tcp.min_rto", "--tcp-min-rto", "TIME", "The least retransmission timeout (200ms)"},
    {"tcp.tick", "--tcp-tick", "TIME", "Of the kernel's clock, on which timeouts fall due (4ms)"},
    {"tcp.kernel_delay", "--tcp-kernel-delay", "TIME", "In place of host.kernel_delay"},
    {"tcp.connections", "--tcp-connections", "N", "Between two ranks, each on a path of its own (1)"},
    {"tcp.window", "--tcp-window", "SIZE",
     "The most that a connection's buffers let it have in flight (4MiB)"},

    {"fault.kind", "", "dead|down|slow|lossy|stall", ""},
    {"fault.links", "", "LIST", ""},
    {"fault.share", "", "SHARE", ""},
    {"fault.at", "", "TIME", ""},
    {"fault.until", "", "TIME", ""},
    {"fault.speed", "", "SPEED", ""},
    {"fault.delay", "", "TIME", ""},
    {"fault.loss", "", "SHARE", ""},
    {"fault.every", "", "N", ""},

    {"flow.name", "", "TEXT", ""},
    {"flow.from", "", "LIST", ""},
    {"flow.to", "", "N", ""},
    {"flow.size", "", "SIZE", ""},
    {"flow.start", "", "TIME", ""},
});

}  // namespace

std::span<const SettingInfo> setting_table() { return kSettings; }

}  // namespace spindrift::sim
