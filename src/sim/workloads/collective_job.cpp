#include <algorithm>

#include "base/ring.h"
#include "sim/workloads/collective.h"

namespace spindrift::sim {
namespace {

// Times a sample. Its first quarter is left out, as windows open and queues build then.
class RateGauge {
 public:
  explicit RateGauge(std::size_t nics) : nics_(nics) {}

  void expect(Host nic, std::uint64_t bytes) {
    nics_[nic].expected_bytes += bytes;
    all_.expected_bytes += bytes;
  }

  void note_received(Host nic, std::uint64_t bytes, Nanos now) {
    nics_[nic].add(bytes, now, last_nic_at_);
    all_.add(bytes, now, all_at_);
  }

  // What as many bytes again would take. The slowest NIC sets the pace, but one that was starved at first
  // catches up faster than all could go together.
  double period_ns() const {
    return std::max(real(last_nic_at_[8] - last_nic_at_[2]) * 8 / 6, real(all_at_[6] - all_at_[2]) * 8 / 4);
  }

  std::uint64_t most_bytes() const {
    return std::ranges::max(nics_, {}, &Progress::expected_bytes).expected_bytes;
  }

 private:
  // When so many eighths had arrived.
  using Times = std::array<Nanos, 9>;

  struct Progress {
    void add(std::uint64_t more_bytes, Nanos now, Times& times) {
      bytes += more_bytes;
      while (eighths < 8 && 8 * bytes >= (eighths + 1) * expected_bytes) times[++eighths] = now;
    }

    std::uint64_t expected_bytes = 0;
    std::uint64_t bytes = 0;
    std::size_t eighths = 0;
  };

  std::vector<Progress> nics_;
  Progress all_;
  Times last_nic_at_{};
  Times all_at_{};
};

// A hop sends a slice once its inputs have brought theirs, and the buffer at its end has room. Only the hops
// between hosts are flows.
class CollectiveJob final : public Job, EventHandler {
 public:
  CollectiveJob(const World& world, Stack& stack)
      : Job(world, stack),
        pipeline_(plan_collective(world.scenario)),
        states_(pipeline_.hops.size()),
        open_hops_(states_.size()),
        gauge_(world.scenario.shape.hosts) {
    for (std::uint32_t index = 0; index < states_.size(); ++index) {
      const Pipeline::Hop& hop = pipeline_.hops[index];
      for (const std::uint32_t input : hop.inputs) states_[input].outputs.push_back(index);
      if (hop.between_hosts) gauge_.expect(nic_of(hop.to), pipeline_.slices * hop.slice_bytes);
    }
    world.events.schedule(0, beginning_);
  }

  std::uint64_t planned_flows() const override { return std::llround(pipeline_.volume().flows); }
  bool has_ended() const override { return open_hops_ == 0; }

  std::optional<CollectiveTime> collective_time() const override {
    if (!has_ended()) return std::nullopt;
    if (pipeline_.scale == 1) return CollectiveTime{real(ended_at_)};
    // No more than the sample took from a standing start, and no less than its busiest link needs.
    const FabricTotals links = world_.fabric.totals();
    const double period_ns =
        std::max({std::min(gauge_.period_ns(), real(ended_at_)), links.busiest_host_link_ns,
                  links.busiest_uplink_ns, inner_links_.busiest_ns()});
    return CollectiveTime{real(ended_at_) + (pipeline_.scale - 1) * period_ns + filling_ns(period_ns),
                          1 / pipeline_.scale, real(ended_at_) / period_ns};
  }

  void on_progress(const Flow& flow, std::uint64_t bytes) override {
    gauge_.note_received(flow.to, bytes, world_.events.now());
  }
  void on_received(const Flow& flow) override { handle(flow.tag); }
  void on_sent(const Flow& /*flow*/) override {}

 private:
  struct HopState {
    std::vector<std::uint32_t> outputs;
    std::uint32_t sent = 0;
    std::uint32_t arrived = 0;  // in order
    std::uint32_t early = 0;    // a bit for each slice from there on
  };

  // What a sample saved by starting with the pipeline full.
  double filling_ns(double period_ns) const {
    const Gpus& gpus = world_.scenario.shape.gpus;
    const double slice_bytes = real(pipeline_.hops.front().slice_bytes);
    return pipeline_.skipped_hops_inside * (real(gpus.link_delay_ns) + 8 * slice_bytes / gpus.link_gbps) +
           pipeline_.skipped_hops_between_hosts *
               (real(world_.fabric.base_rtt_ns()) / 2 + period_ns * slice_bytes / real(gauge_.most_bytes()));
  }

  void begin(std::uint64_t /*unused*/) {
    for (std::uint32_t hop = 0; hop < states_.size(); ++hop) due_.push_back(hop);
    send_what_is_due();
  }

  // A slice has arrived.
  void handle(std::uint64_t tag) override {
    const auto hop = static_cast<std::uint32_t>(tag >> 32);
    HopState& state = states_[hop];
    state.early |= 1U << (static_cast<std::uint32_t>(tag) - state.arrived);
    for (; state.early % 2 == 1; state.early /= 2) ++state.arrived;
    if (state.arrived == pipeline_.slices && --open_hops_ == 0) ended_at_ = world_.events.now();
    due_.push_back(hop);
    for (const std::uint32_t output : state.outputs) due_.push_back(output);
    send_what_is_due();
  }

  bool may_send(std::uint32_t hop) const {
    const HopState& state = states_[hop];
    const std::uint32_t slice = state.sent;
    return slice < std::min(pipeline_.slices, state.arrived + pipeline_.depth) &&
           std::ranges::all_of(
               pipeline_.hops[hop].inputs,
               [&](std::uint32_t input) { return slice < states_[input].arrived + pipeline_.lead; }) &&
           std::ranges::all_of(state.outputs, [&](std::uint32_t output) {
             return slice + pipeline_.lead < states_[output].sent + pipeline_.depth;
           });
  }

  // One slice at a time, so that hops which share a link take turns.
  void send_what_is_due() {
    while (!due_.empty()) {
      const std::uint32_t index = due_.pop_front();
      if (!may_send(index)) continue;
      const Pipeline::Hop& hop = pipeline_.hops[index];
      const std::uint64_t tag = std::uint64_t{index} << 32 | states_[index].sent++;
      if (hop.between_hosts) {
        launch(hop.from, hop.to, hop.slice_bytes, tag, hop.channel);
      } else {
        world_.events.schedule(
            inner_links_.carry(nic_of(hop.from), nic_of(hop.to), hop.slice_bytes, world_.events.now()), *this,
            tag);
      }
      due_.push_back(index);
      for (const std::uint32_t input : hop.inputs) due_.push_back(input);
    }
  }

  Pipeline pipeline_;
  std::vector<HopState> states_;
  Ring<std::uint32_t> due_;  // hops that may have become able to send
  std::size_t open_hops_;
  Nanos ended_at_ = 0;
  RateGauge gauge_;
  Callback<CollectiveJob, &CollectiveJob::begin> beginning_{*this};
};

}  // namespace

std::unique_ptr<Job> make_collective_job(const World& world, Stack& stack) {
  return std::make_unique<CollectiveJob>(world, stack);
}

}  // namespace spindrift::sim
