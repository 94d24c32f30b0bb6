#include "sim/workloads/collective.h"

#include <algorithm>
#include <bit>

#include "base/bytes.h"

namespace spindrift::sim {
namespace {

// NCCL's Simple protocol gives a connection 4 MiB in eight steps. A ring's slice is two steps, and its chunk
// two slices.
constexpr std::uint64_t kStepBytes = 512 * kKiB;
constexpr std::uint32_t kBufferSteps = 8;
constexpr std::uint64_t kPeerSliceBytes = 128 * kKiB;
// Less is not worth a slice, or a channel, of its own.
constexpr std::uint64_t kSmallSliceBytes = 32 * kKiB;
constexpr std::uint64_t kSmallShareBytes = 4 * kKiB;

// A sample must outlast the first buffers' worth on every hop. A small fabric can afford more.
constexpr double kSampleBytes = 8e9;
constexpr double kLeastSampleBytesPerNic = 16e6;
constexpr std::uint32_t kLeastSampleSlices = 8;

std::uint64_t parts_of(std::uint64_t whole, std::uint64_t part) { return (whole + part - 1) / part; }

class PipelineBuilder {
 public:
  explicit PipelineBuilder(const Scenario& scenario)
      : workload_(scenario.workload),
        gpus_(std::min(scenario.shape.gpus.per_host, workload_.ranks)),
        hosts_(workload_.ranks / gpus_) {}

  Pipeline build() {
    if (workload_.ranks == 1) return {};
    if (workload_.kind == Workload::Kind::kNcclAllToAll) {
      add_all_to_all();
    } else if (workload_.algorithm == Workload::Algorithm::kTree) {
      add_trees();
    } else {
      add_rings();
    }
    return std::move(pipeline_);
  }

 private:
  using Hops = std::vector<std::uint32_t>;

  std::uint32_t rank_at(std::uint32_t host, std::uint32_t gpu) const { return host * gpus_ + gpu % gpus_; }

  std::uint32_t add_hop(std::uint32_t from, std::uint32_t to, std::uint64_t slice_bytes, Hops inputs) {
    pipeline_.hops.push_back(
        {from, to, from / gpus_ != to / gpus_, channel_, slice_bytes, std::move(inputs)});
    return static_cast<std::uint32_t>(pipeline_.hops.size() - 1);
  }

  // Two for each NIC.
  std::uint32_t channels_for(std::uint64_t bytes) const {
    return static_cast<std::uint32_t>(std::clamp<std::uint64_t>(bytes / kSmallShareBytes, 1, 2 * gpus_));
  }

  // Each ring visits all GPUs of a host, and enters and leaves it by the NIC of its own rail.
  void add_rings() {
    const std::uint32_t ranks = workload_.ranks;
    pipeline_.channels = channels_for(workload_.bytes / ranks);
    const std::uint64_t share_bytes = parts_of(workload_.bytes, std::uint64_t{ranks} * pipeline_.channels);
    pipeline_.lead = share_bytes < 2 * kSmallSliceBytes ? 1 : 2;
    pipeline_.depth = kBufferSteps / 2;
    const std::uint64_t slices_per_step = pipeline_.lead * parts_of(share_bytes, 4 * kStepBytes);
    const std::uint32_t steps = (workload_.kind == Workload::Kind::kAllReduce ? 2 : 1) * (ranks - 1);
    pipeline_.slices = static_cast<std::uint32_t>(steps * slices_per_step);
    const std::uint64_t slice_bytes = parts_of(share_bytes, slices_per_step);

    for (std::uint32_t channel = 0; channel < pipeline_.channels; ++channel) {
      channel_ = static_cast<std::uint8_t>(channel);
      for (std::uint32_t place = 0; place < ranks; ++place) {
        const std::uint32_t host = place / gpus_;
        const bool leaves_host = hosts_ > 1 && (place + 1) % gpus_ == 0;
        add_hop(rank_at(host, leaves_host ? channel : channel + place),
                rank_at((place + 1) % ranks / gpus_, channel + place + 1), slice_bytes,
                {channel * ranks + (place + ranks - 1) % ranks});
      }
    }
  }

  // Each rail has both trees over the hosts, and a chain inside each host that ends at the rail's GPU.
  void add_trees() {
    const std::uint32_t levels = std::bit_width(hosts_ - 1);
    pipeline_.channels = channels_for(workload_.bytes);
    const std::uint64_t share_bytes = parts_of(workload_.bytes, pipeline_.channels);
    // Filling the pipeline takes a slice's time on each hop, so a smaller vector has smaller slices.
    const std::uint64_t most_bytes =
        std::clamp(share_bytes / (kBufferSteps * (levels + gpus_ - 1)), kSmallSliceBytes, kStepBytes);
    pipeline_.slices = static_cast<std::uint32_t>(parts_of(share_bytes, most_bytes));
    pipeline_.depth = kBufferSteps;
    slice_bytes_ = parts_of(share_bytes, pipeline_.slices);

    for (std::uint32_t channel = 0; channel < pipeline_.channels; ++channel) {
      const std::vector<std::uint32_t> parents = tree_parents(hosts_, channel % 2 == 1);
      channel_ = static_cast<std::uint8_t>(channel);
      rail_ = channel / 2;
      children_.assign(hosts_, {});
      std::uint32_t root = 0;
      for (std::uint32_t host = 0; host < hosts_; ++host) {
        if (parents[host] == host) root = host;
        if (parents[host] != host) children_[parents[host]].push_back(host);
      }
      add_broadcast(root, add_reduction(root));
    }
  }

  // Gives the hops that bring the subtree's sum to the host's first GPU.
  Hops add_reduction(std::uint32_t host) {
    Hops inputs;
    for (std::uint32_t gpu = rail_ + gpus_ - 1; gpu > rail_; --gpu)
      inputs = {add_hop(rank_at(host, gpu), rank_at(host, gpu - 1), slice_bytes_, inputs)};
    for (const std::uint32_t child : children_[host])
      inputs.push_back(
          add_hop(rank_at(child, rail_), rank_at(host, rail_), slice_bytes_, add_reduction(child)));
    return inputs;
  }

  void add_broadcast(std::uint32_t host, Hops inputs) {
    for (const std::uint32_t child : children_[host])
      add_broadcast(child, {add_hop(rank_at(host, rail_), rank_at(child, rail_), slice_bytes_, inputs)});
    for (std::uint32_t gpu = rail_; gpu + 1 < rail_ + gpus_; ++gpu)
      inputs = {add_hop(rank_at(host, gpu), rank_at(host, gpu + 1), slice_bytes_, inputs)};
  }

  // What is for another host first moves to the GPU on its receiver's rail, as with NCCL's PXN.
  void add_all_to_all() {
    const std::uint64_t share_bytes = parts_of(workload_.bytes, workload_.ranks);
    const std::uint64_t most_bytes =
        std::clamp(share_bytes / kBufferSteps, kSmallShareBytes, kPeerSliceBytes);
    pipeline_.slices = static_cast<std::uint32_t>(parts_of(share_bytes, most_bytes));
    pipeline_.depth = kBufferSteps;
    const std::uint64_t bytes = parts_of(share_bytes, pipeline_.slices);

    std::vector<Hops> gathering(workload_.ranks);
    for (std::uint32_t shift = 1; shift < gpus_; ++shift) {
      for (std::uint32_t rank = 0; rank < workload_.ranks; ++rank)
        gathering[rank].push_back(add_hop(rank_at(rank / gpus_, rank + shift), rank, hosts_ * bytes, {}));
    }
    for (std::uint32_t shift = 1; shift < hosts_; ++shift) {
      for (std::uint32_t rank = 0; rank < workload_.ranks; ++rank)
        add_hop(rank, (rank + shift * gpus_) % workload_.ranks, gpus_ * bytes, gathering[rank]);
    }
  }

  const Workload& workload_;
  std::uint32_t gpus_;  // that the job has on each host
  std::uint32_t hosts_;
  Pipeline pipeline_;
  std::uint8_t channel_ = 0;  // that hops are being added to

  // Of the tree that is being added.
  std::uint32_t rail_ = 0;
  std::uint64_t slice_bytes_ = 0;
  std::vector<std::vector<std::uint32_t>> children_;
};

// Of the numbers from `first` to before `end`, the one with the most trailing zeros becomes a child.
void hang_below(std::uint32_t parent, std::uint32_t first, std::uint32_t end,
                std::vector<std::uint32_t>& parents) {
  if (first >= end) return;
  const std::uint32_t child = first - 1 + std::bit_floor(end - first);
  parents[child] = parent;
  hang_below(child, first, child, parents);
  hang_below(child, child + 1, end, parents);
}

void keep_sample(const Scenario& scenario, double share, Pipeline& pipeline) {
  const Workload& workload = scenario.workload;
  const double whole_bytes = pipeline.volume().bytes;
  const double slices = share * pipeline.slices;
  pipeline.slices =
      std::min(std::max(static_cast<std::uint32_t>(slices), kLeastSampleSlices), pipeline.slices);
  if (workload.kind == Workload::Kind::kNcclAllToAll && slices < pipeline.slices) {
    // A NIC has so many peers that a few slices for each are already too much.
    for (Pipeline::Hop& hop : pipeline.hops)
      hop.slice_bytes = std::llround(std::ceil(real(hop.slice_bytes) * slices / pipeline.slices));
  }
  pipeline.scale = whole_bytes / pipeline.volume().bytes;
  if (workload.algorithm != Workload::Algorithm::kTree || pipeline.scale == 1) return;
  const std::uint32_t gpus = scenario.shape.gpus.per_host;
  pipeline.lead = 2;
  pipeline.skipped_hops_between_hosts = 2 * std::bit_width(workload.ranks / gpus - 1);
  pipeline.skipped_hops_inside = 2 * (gpus - 1);
}

}  // namespace

Volume Pipeline::volume() const {
  Volume volume;
  for (const Hop& hop : hops) {
    if (!hop.between_hosts) continue;
    ++volume.connections;
    volume.flows += slices;
    volume.bytes += real(slices) * real(hop.slice_bytes);
  }
  return volume;
}

Pipeline plan_collective(const Scenario& scenario) {
  const Workload& workload = scenario.workload;
  Pipeline pipeline = PipelineBuilder(scenario).build();
  const double affordable_bytes = workload.sample_bytes
                                      ? real(*workload.sample_bytes) * workload.ranks
                                      : std::max(kSampleBytes, kLeastSampleBytesPerNic * workload.ranks);
  if (const double bytes = pipeline.volume().bytes; bytes > affordable_bytes)
    keep_sample(scenario, affordable_bytes / bytes, pipeline);
  return pipeline;
}

std::vector<std::uint32_t> tree_parents(std::uint32_t hosts, bool second) {
  std::vector<std::uint32_t> parents(hosts);
  hang_below(0, 1, hosts, parents);
  if (!second) return parents;
  // The first tree's leaves are the odd hosts. Mirrored or moved by one, they are the even ones.
  const auto moved = [&](std::uint32_t host) {
    return hosts % 2 == 0 ? hosts - 1 - host : (host + 1) % hosts;
  };
  std::vector<std::uint32_t> others(hosts);
  for (std::uint32_t host = 0; host < hosts; ++host) others[moved(host)] = moved(parents[host]);
  return others;
}

}  // namespace spindrift::sim
