#include "sim/workloads/pattern.h"

#include <algorithm>
#include <bit>

namespace spindrift::sim {
namespace {

constexpr std::uint64_t kReleaseBytes = 8;

// As near to a cube as the count allows.
std::array<std::uint32_t, 3> grid_for(std::uint32_t ranks) {
  std::array<std::uint32_t, 3> best{ranks, 1, 1};
  for (std::uint32_t x = 1; x * x * x <= ranks; ++x) {
    for (std::uint32_t y = x; x * y * y <= ranks; ++y) {
      const std::uint32_t z = ranks / (x * y);
      if (x * y * z == ranks && x + y + z < best[0] + best[1] + best[2]) best = {z, y, x};
    }
  }
  return best;
}

std::uint64_t message_bytes(const Workload& workload) {
  const bool strong = workload.scaling == Workload::Scaling::kStrong;
  double parts = 1;
  if (workload.kind == Workload::Kind::kRing) parts = workload.ranks;
  if (workload.kind == Workload::Kind::kHalo && strong)
    parts = std::cbrt(real(workload.ranks) * workload.ranks);
  if (workload.kind == Workload::Kind::kAllToAll && strong) parts = real(workload.ranks) * workload.ranks;
  return std::max<std::uint64_t>(std::llround(real(workload.bytes) / parts), 1);
}

}  // namespace

Pattern::Pattern(const Workload& workload, std::uint64_t seed)
    : workload_(workload), ranks_(workload.ranks), bytes_(message_bytes(workload)), grid_(grid_for(ranks_)) {
  if (workload.kind != Workload::Kind::kPermutation) return;
  Random random = random_for(Purpose::kTraffic, seed);
  const std::vector<std::uint32_t> cycle = shuffled(ranks_, random);
  partners_.resize(ranks_);
  for (std::uint32_t index = 0; index < ranks_; ++index)
    partners_[cycle[index]] = cycle[(index + 1) % ranks_];
}

std::uint32_t Pattern::rounds() const {
  if (ranks_ == 1) return 0;
  switch (workload_.kind) {
    case Workload::Kind::kIncast:
      return workload_.steps > 1 ? 2 : 1;
    case Workload::Kind::kAllToAll:
      return (ranks_ - 2) / workload_.parallel + 1;
    case Workload::Kind::kRing:
      return 2 * (ranks_ - 1);
    case Workload::Kind::kRecursiveDoubling:
      return std::countr_zero(std::bit_floor(ranks_)) + 2;
    default:
      return 1;
  }
}

Pattern::Round Pattern::round(std::uint32_t rank, std::uint32_t index) const {
  switch (workload_.kind) {
    case Workload::Kind::kIncast:
      return incast_round(rank, index);
    case Workload::Kind::kAllToAll: {
      Round round;
      const std::uint32_t first = index * workload_.parallel + 1;
      round.receives = std::min(workload_.parallel, ranks_ - first);
      for (std::uint32_t shift = first; shift < first + round.receives; ++shift)
        round.sends.push_back({(rank + shift) % ranks_, bytes_});
      return round;
    }
    case Workload::Kind::kRing:
      return {{{(rank + 1) % ranks_, bytes_}}, 1};
    case Workload::Kind::kRecursiveDoubling:
      return doubling_round(rank, index);
    case Workload::Kind::kHalo:
      return halo_round(rank);
    default:
      return {{{partners_[rank], bytes_}}, 1};
  }
}

// Between steps the receiver lets the senders go on.
Pattern::Round Pattern::incast_round(std::uint32_t rank, std::uint32_t index) const {
  if (rank != 0) return index == 0 ? Round{{{0, bytes_}}, 0} : Round{{}, 1};
  if (index == 0) return {{}, ranks_ - 1};
  Round release;
  for (std::uint32_t to = 1; to < ranks_; ++to) release.sends.push_back({to, kReleaseBytes});
  return release;
}

// Ranks beyond a power of two hand in their data in the first round, and get the result in the last.
Pattern::Round Pattern::doubling_round(std::uint32_t rank, std::uint32_t index) const {
  const std::uint32_t core = std::bit_floor(ranks_);
  if (index != 0 && index != rounds() - 1)
    return rank < core ? Round{{{rank ^ 1U << (index - 1), bytes_}}, 1} : Round{};
  const std::uint32_t partner = rank ^ core;
  if (partner >= ranks_) return {};
  return (rank >= core) == (index == 0) ? Round{{{partner, bytes_}}, 0} : Round{{}, 1};
}

Pattern::Round Pattern::halo_round(std::uint32_t rank) const {
  Round round;
  std::uint32_t stride = 1;
  for (const std::uint32_t extent : grid_) {
    if (extent == 1) break;
    const std::uint32_t position = rank / stride % extent;
    for (const std::uint32_t shift : {1U, extent - 1})
      round.sends.push_back({rank - position * stride + (position + shift) % extent * stride, bytes_});
    round.receives += 2;
    stride *= extent;
  }
  return round;
}

Volume Pattern::volume() const {
  const double ranks = ranks_;
  const double core = std::bit_floor(ranks_);
  double flows = ranks_ > 1 ? ranks : 0;
  if (workload_.kind == Workload::Kind::kIncast) flows = ranks - 1;
  if (workload_.kind == Workload::Kind::kAllToAll) flows = ranks * (ranks - 1);
  if (workload_.kind == Workload::Kind::kRing) flows = 2 * ranks * (ranks - 1);
  if (workload_.kind == Workload::Kind::kRecursiveDoubling)
    flows = core * std::log2(core) + 2 * (ranks - core);
  if (workload_.kind == Workload::Kind::kHalo) flows = ranks * halo_round(0).receives;
  const double releases = workload_.kind == Workload::Kind::kIncast && rounds() == 2 ? flows : 0;
  return {.flows = (flows + releases) * workload_.steps,
          .connections = workload_.kind == Workload::Kind::kRing ? ranks : flows + releases,
          .bytes = (flows * real(bytes_) + releases * kReleaseBytes) * workload_.steps};
}

double compute_ns_per_rank(const Workload& workload) {
  const double parts = workload.scaling == Workload::Scaling::kStrong ? workload.ranks : 1;
  return real(workload.compute_ns) * (workload.serial_share + (1 - workload.serial_share) / parts);
}

double compute_ns_alone(const Workload& workload) {
  const double copies = workload.scaling == Workload::Scaling::kStrong ? 1 : workload.ranks;
  return real(workload.compute_ns) * (workload.serial_share + (1 - workload.serial_share) * copies);
}

}  // namespace spindrift::sim
