#include <algorithm>
#include <unordered_map>

#include "link/carrier.h"
#include "sim/workloads/pattern.h"

namespace spindrift::sim {
namespace {

// In each step a rank computes, and then goes through the pattern's rounds. As in MPI, a round ends when its
// messages have come, and those of its own that were too long to copy have been acknowledged.
class SteppingJob final : public Job, EventHandler {
 public:
  SteppingJob(const World& world, Stack& stack)
      : Job(world, stack),
        workload_(world.scenario.workload),
        pattern_(workload_, world.scenario.seed),
        ranks_(workload_.ranks) {
    Random seeds = random_for(Purpose::kJitter, world.scenario.seed);
    for (std::uint32_t number = 0; number < workload_.ranks; ++number) {
      ranks_[number].jitter = Random(seeds.next());
      compute(number);
    }
  }

  std::uint64_t planned_flows() const override { return std::llround(pattern_.volume().flows); }

  bool has_ended() const override { return ended_ranks_ == ranks_.size(); }

  std::optional<StepTimes> step_times() const override {
    if (!has_ended()) return std::nullopt;
    const double rank_steps = real(ranks_.size()) * workload_.steps;
    StepTimes times{real(ended_at_) / workload_.steps, compute_ns_ / rank_steps,
                    communication_ns_ / rank_steps};
    times.waiting_ns = std::max(times.step_ns - times.compute_ns - times.communication_ns, 0.0);
    return times;
  }

  void on_received(const Flow& flow) override {
    const Tag tag = std::bit_cast<Tag>(flow.tag);
    Arrivals& arrivals = arrivals_[key_of(tag.to, tag.round)];
    ++arrivals.count;
    arrivals.last_sent_at = std::max(arrivals.last_sent_at, flow.started_at);
    if (ranks_[tag.to].in_round) go_on(tag.to);
  }

  void on_sent(const Flow& flow) override {
    if (flow.bytes <= link::kMaxCopiedBytes) return;
    const std::uint32_t number = std::bit_cast<Tag>(flow.tag).from;
    --ranks_[number].open_sends;
    go_on(number);
  }

 private:
  struct Tag {
    std::uint32_t round;
    std::uint16_t from;
    std::uint16_t to;
  };
  static_assert(kMaxHosts <= 1 << 16);

  struct Rank {
    Random jitter{0};
    std::uint32_t steps_begun = 0;
    std::uint32_t round = 0;  // counted over all steps
    bool in_round = false;
    Nanos round_began_at = 0;
    std::uint32_t receives = 0;
    std::uint32_t open_sends = 0;
  };

  struct Arrivals {
    std::uint32_t count = 0;
    Nanos last_sent_at = 0;
  };

  static std::uint64_t key_of(std::uint32_t rank, std::uint32_t round) {
    return std::uint64_t{round} << 16 | rank;
  }

  void compute(std::uint32_t number) {
    Rank& rank = ranks_[number];
    if (rank.steps_begun++ == workload_.steps) {
      ++ended_ranks_;
      ended_at_ = world_.events.now();
      return;
    }
    const Nanos duration_ns =
        std::llround(compute_ns_per_rank(workload_) * (1 + exponential(rank.jitter, workload_.jitter)));
    compute_ns_ += real(duration_ns);
    world_.events.schedule(world_.events.now() + duration_ns, *this, number);
  }

  void handle(std::uint64_t number) override { go_on(static_cast<std::uint32_t>(number)); }

  void go_on(std::uint32_t number) {
    Rank& rank = ranks_[number];
    while (rank.round < rank.steps_begun * pattern_.rounds()) {
      if (!rank.in_round) begin_round(number);
      if (!end_round(number)) return;
    }
    compute(number);
  }

  void begin_round(std::uint32_t number) {
    Rank& rank = ranks_[number];
    const Pattern::Round round = pattern_.round(number, rank.round % pattern_.rounds());
    rank.in_round = true;
    rank.round_began_at = world_.events.now();
    rank.receives = round.receives;
    for (const Pattern::Send& send : round.sends) {
      rank.open_sends += send.bytes > link::kMaxCopiedBytes ? 1 : 0;
      const Tag tag{rank.round, static_cast<std::uint16_t>(number), static_cast<std::uint16_t>(send.to)};
      launch(number, send.to, send.bytes, std::bit_cast<std::uint64_t>(tag));
    }
  }

  bool end_round(std::uint32_t number) {
    Rank& rank = ranks_[number];
    const Arrivals arrivals = arrivals_[key_of(number, rank.round)];
    if (rank.open_sends > 0 || arrivals.count < rank.receives) return false;
    arrivals_.erase(key_of(number, rank.round));
    communication_ns_ += real(world_.events.now() - std::max(rank.round_began_at, arrivals.last_sent_at));
    rank.in_round = false;
    ++rank.round;
    return true;
  }

  const Workload& workload_;
  Pattern pattern_;
  std::vector<Rank> ranks_;
  std::unordered_map<std::uint64_t, Arrivals> arrivals_;  // of rounds that their ranks have not ended
  std::size_t ended_ranks_ = 0;
  Nanos ended_at_ = 0;
  double compute_ns_ = 0;
  double communication_ns_ = 0;
};

}  // namespace

std::unique_ptr<Job> make_stepping_job(const World& world, Stack& stack) {
  return std::make_unique<SteppingJob>(world, stack);
}

}  // namespace spindrift::sim
