#include "stack/simulation.h"

#include <sys/resource.h>
#include <unistd.h>

#include <cinttypes>
#include <cstdio>

#include "crypto/keyring.h"
#include "stack/model.h"

namespace spindrift::test {
namespace {

constexpr Nanos kTimeoutNs = 16 * kSecond;
// All stops and cuts that nobody may take for a death, together.
constexpr Nanos kShortOutagesNs = kTimeoutNs / 4;
constexpr std::size_t kMaxRecordedPackets = 256;

// Each seed has some kinds of trouble and not others, since one kind can hide the bugs that another finds.
enum class Trouble : std::uint8_t {
  kWeather,  // loss, duplication, reordering, corruption and hiccups
  kSpine,
  kRail,
  kMtu,
  kPause,
  kPartition,
  kLongOutage,
  kCrash,
  kClose,
  kReplay,
  kRemoval,
  kComputing,  // an application makes no call, while a peer floods it
  kShortage,   // of descriptors, so that some neighbours are reached by the network, in one direction or both
  kIdle,
  kKinds,
};

class Simulation {
 public:
  Simulation(std::uint64_t seed, Tally& tally, bool trace)
      : random_(seed),
        tally_(tally),
        trace_(trace),
        model_(random_.next(), trace ? [this](const std::string& text) { note(text); } : Model::Notes()),
        fabric_(choose_options()) {
    fabric_.faults().drops = [this](std::size_t from, ByteView packet) { return drops(from, packet); };
    running_.resize(2 + below(pick({1, 3, 3, 11})));
    for (std::size_t host = 0; host < running_.size(); ++host) start(host);
    for (std::size_t kind = 0; kind < static_cast<std::size_t>(Trouble::kKinds); ++kind) {
      if (random_.chance(0.5)) troubles_.push_back(static_cast<Trouble>(kind));
    }
  }

  std::string run() {
    if (random_.chance(0.015)) wear_out_an_id();
    if (random_.chance(0.7)) change_weather();
    const double trouble_chance = pick({0.03, 0.1, 0.3});
    const double wait_chance = pick({0.05, 0.3, 0.8});
    for (std::size_t steps = 10 + below(120); steps > 0 && model_.violation().empty(); --steps) {
      work();
      if (!troubles_.empty() && random_.chance(trouble_chance))
        make_trouble(troubles_[below(troubles_.size())]);
      if (random_.chance(wait_chance)) wait(some_time(20));
    }
    calm_down();
    for (const Life* life : running_) check_counters(*life);
    model_.add_up(tally_);
    return model_.violation();
  }

 private:
  struct Cut {
    std::size_t from = 0;
    std::size_t to = 0;
    Nanos until = 0;
  };

  std::size_t below(std::size_t bound) { return random_.below(static_cast<std::uint32_t>(bound)); }
  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }
  // Every order of magnitude is as likely as the next.
  std::size_t some_size(std::size_t most_bits) { return below(std::size_t{2} << below(most_bits)); }
  Nanos some_time(std::size_t most_bits) { return static_cast<Nanos>(below(kKiB << below(most_bits - 9))); }
  Life& some_life() { return *running_[below(running_.size())]; }
  Life& some_peer(const Life& of) {
    if (Life& any = model_.lives()[below(model_.lives().size())]; &any != &of && random_.chance(0.2))
      return any;
    return *running_[(of.host + 1 + below(running_.size() - 1)) % running_.size()];
  }
  bool paused(const Life& life) { return fabric_.host(life.host).paused_until > fabric_.now(); }

  void note(const std::string& text) const {
    if (trace_) std::printf("%" PRId64 " ns: %s\n", fabric_.now(), text.c_str());
  }

  VirtualFabric::Options choose_options() {
    static const auto keyring = crypto::make_keyring({1}).value();
    VirtualFabric::Options options{.seed = random_.next(), .rails = pick<std::size_t>({1, 1, 2, 3})};
    options.spine.delay_ns =
        pick({2 * kMicrosecond, 2 * kMicrosecond, 250 * kMicrosecond, 150 * kMillisecond});
    tally_["runs with a round trip of 300 ms"] += options.spine.delay_ns > kMillisecond ? 1 : 0;
    options.spine.buffer_bytes = pick({4 * kMiB, 32 * kKiB});
    options.spine.mark_above_bytes = pick({SIZE_MAX, 16 * kKiB});
    options.start_at = (Nanos{1} << 32) - some_time(24);  // ACKs carry 32 bits of the clock
    options.transport.peer_timeout_ns = kTimeoutNs;
    options.transport.tombstones = pick<std::size_t>({0, 1, 1024});
    if (random_.chance(0.3)) options.transport.keyring = keyring.get();
    options.ranks_per_host = pick<std::size_t>({1, 1, 2, 4});
    shares_memory_ = options.ranks_per_host > 1 && random_.chance(0.7);
    // Neighbours find each other by address, and must not find those of another run of this program.
    options.site = static_cast<std::uint16_t>(getpid());
    has_devices_ = random_.chance(0.3);
    options.zero_copy = random_.chance(0.6);
    options.coalescing_ns = pick({Nanos{0}, 20 * kMicrosecond, 128 * kMicrosecond});
    options.checksums = random_.chance(0.3);
    corruptible_ = options.checksums || options.transport.keyring != nullptr;
    return options;
  }

  void start(std::size_t host) {
    VirtualFabric::Options& options = fabric_.options();
    options.packet_bytes = pick<std::uint16_t>({1200, 1472, 4096, 8972, 8972});
    options.transport.receive_buffer_bytes = pick({2 * kMiB, 104 * kKiB});
    options.transport.direct_buffer_bytes = pick({std::size_t{0}, 64 * kKiB});
    options.transport.first_sequence =
        pick({0U, 0U, 1U << 31}) - 1 - static_cast<std::uint32_t>(some_size(8));
    options.transport.first_nonce = wire::kPacketsPerKey - 1 - some_size(8);
    const message::Config config{.eager_bytes = pick<std::size_t>({0, 4 * kKiB, 64 * kKiB, 64 * kKiB}),
                                 .unexpected_bytes = pick<std::size_t>({0, 64 * kKiB, 128 * kMiB}),
                                 .held_bytes = pick({16 * kKiB, 32 * kMiB})};
    auto endpoint = std::make_unique<VirtualEndpoint>(fabric_, shares_memory_ && random_.chance(0.9));
    // Few and small buffers, so that they run out.
    if (has_devices_ && random_.chance(0.8)) {
      endpoint->add_device({pick({3 * kKiB, 20 * kKiB, 256 * kKiB}), pick<std::size_t>({1, 2, 8})},
                           random_.next());
      ++tally_["endpoints with a device"];
    }
    Life* old = running_[host];
    if (old != nullptr) {
      check_counters(*old);
      old->closed |= old->endpoint->shares_memory();  // only the end of a process leaves its rings open
    }
    VirtualFabric::Host& place =
        old != nullptr ? fabric_.restart_host(host, *endpoint) : fabric_.add_host(*endpoint);
    if (old != nullptr) old->endpoint.reset();
    running_[host] = &model_.begin_life(host, std::move(endpoint), place, config);
    note("life " + std::to_string(running_[host]->number) + " starts on host " + std::to_string(host));
    // The newcomer is as cut off as its host.
    for (const Cut& cut : cuts_) {
      if (cut.until > fabric_.now() + kShortOutagesNs) model_.excuse(*running_[cut.from], *running_[cut.to]);
    }
  }

  bool drops(std::size_t from, ByteView packet) {
    const auto header = ByteReader(packet).read<wire::Header>();
    const Life& to = *model_.find_life(header.destination);
    if (trace_) {
      std::printf("%" PRId64 " ns:   %zu > %zu rail %u path %u flags %#x number %u piece %#x, %zu bytes\n",
                  fabric_.now(), running_[from]->number, to.number, header.rail, header.path, header.flags,
                  header.sequence, header.piece, packet.size());
    }
    pieces_ += header.piece != 0 ? 1 : 0;
    if (header.has(wire::kHasHello) || random_.chance(0.05)) {
      const bool full = recorded_.size() == kMaxRecordedPackets;
      (full ? recorded_[below(kMaxRecordedPackets)] : recorded_.emplace_back()) = copy_of(packet);
    }
    return packet.size() > rail_mtu_[header.rail] || std::ranges::any_of(cuts_, [&](const Cut& cut) {
             return cut.from == from && cut.to == to.host && cut.until > fabric_.now();
           });
  }

  // It takes no time.
  void poll_shared_memory() {
    for (bool worked = shares_memory_; std::exchange(worked, false);) {
      for (Life* life : running_) {
        if (!life->endpoint->poll_shared_memory()) continue;
        fabric_.flush(life->host);
        worked = true;
      }
    }
  }

  bool wait_until(const std::function<bool()>& done, Nanos limit_ns) {
    const auto poll = [&] {
      for (Life* life : running_) {
        if (life->endpoint->poll()) fabric_.flush(life->host);
      }
      poll_shared_memory();
      return !model_.violation().empty() || done();
    };
    // The fabric knows the transports' timers alone. One that is set meanwhile lasts a whole timeout.
    for (const Nanos end = fabric_.now() + limit_ns;;) {
      Nanos stop = std::min(end, fabric_.now() + kTimeoutNs);
      const auto due_at = [&] {
        Nanos earliest = kNever;
        for (Life* life : running_) earliest = std::min(earliest, life->endpoint->due_at());
        return earliest;
      };
      stop = std::min(stop, due_at());
      fabric_.run_until([&] { return poll() || due_at() < stop; }, std::max<Nanos>(stop - fabric_.now(), 0));
      if (poll()) return true;
      if (fabric_.now() >= end) return false;
    }
  }
  // With no budget, a message takes a round trip, and hundreds of those take longer than any fixed limit.
  bool wait_while_moving(const std::function<bool()>& done) {
    for (std::size_t completions = SIZE_MAX;
         std::exchange(completions, model_.completions()) != model_.completions();) {
      if (wait_until(done, 3 * kTimeoutNs)) return true;
    }
    return false;
  }
  void wait(Nanos duration_ns) {
    wait_until([] { return false; }, duration_ns);
  }

  void work() {
    Life& life = some_life();
    Life& peer = some_peer(life);
    if (paused(life) || life.endpoint->computes()) return;
    const std::size_t choice = below(200);
    if (choice < 70) {
      model_.send(life, peer, some_size(18));
    } else if (choice < 130) {
      model_.receive(life, random_.chance(0.5) ? &peer : nullptr,
                     some_size(18) + pick<std::size_t>({0, 20'000}));
    } else if (choice < 192) {
      model_.access(life, peer, static_cast<Model::Kind>(2 + below(7)), some_size(17));
    } else if (choice < 195) {
      model_.cancel_a_receive(life);
    } else if (choice < 199) {
      model_.remove_a_region(life);
    } else {
      flood(life, peer);
    }
    fabric_.flush(life.host);
  }

  // Enough to take the record number, or the sum of credit, past its wrap.
  void flood(Life& life, Life& peer) {
    const bool heavy = random_.chance(0.3);
    for (int count = heavy ? 80 : 320; count > 0; --count) {
      if (heavy || random_.chance(0.5)) {
        model_.send(life, peer, heavy ? 8 * kKiB + 1 : some_size(7));
        if (peer.alive() && !paused(peer) && !peer.endpoint->computes())
          model_.receive(peer, nullptr, heavy ? 9 * kKiB : 100);
      } else {
        model_.access(life, peer, static_cast<Model::Kind>(2 + below(5)), some_size(6));
      }
      fabric_.flush(life.host);
      if (heavy) wait(10 * kMicrosecond);
      if (paused(life)) return;
    }
  }

  // One at a time, so that they share a slot, until its generation is about to wrap.
  void wear_out_an_id() {
    for (std::size_t use = below(4); use < Model::kUsesOfAnId; ++use) {
      model_.access(*running_[0], *running_[1], Model::Kind::kRead, 1);
      wait(20 * kMicrosecond);
    }
  }

  void change_weather() {
    VirtualFabric::Faults& faults = fabric_.faults();
    fabric_.set_loss(pick({0.0, 0.01, 0.05, 0.25}));
    faults.duplication = pick({0.0, 0.03, 0.3});
    faults.reordering = pick({0.0, 0.05, 0.5});
    faults.reorder_ns = pick({20 * kMicrosecond, 200 * kMicrosecond, 20 * kMillisecond});
    faults.pausing = pick({0.0, 0.002});
    faults.corruption = corruptible_ ? pick({0.0, 0.01, 0.1}) : 0;
  }

  // Zero once the allowance is spent.
  Nanos short_outage() {
    const Nanos duration_ns = some_time(31);
    if (outages_ns_ + duration_ns > kShortOutagesNs) return 0;
    outages_ns_ += duration_ns;
    return duration_ns;
  }

  void partition(const Life& one, const Life& other, Nanos duration_ns) {
    cuts_.push_back({one.host, other.host, fabric_.now() + duration_ns});
    if (random_.chance(0.5)) cuts_.push_back({other.host, one.host, fabric_.now() + duration_ns});
  }

  void pause(const Life& life, Nanos duration_ns) {
    Nanos& until = fabric_.host(life.host).paused_until;
    until = std::max(until, fabric_.now() + duration_ns);
  }

  // Near the timeout, so that one side may give up and the other not.
  void long_outage(Life& life, Life& peer) {
    const Nanos duration_ns = kTimeoutNs + static_cast<Nanos>(below(5000)) * kMillisecond - kSecond;
    const bool stops = random_.chance(0.3);
    for (Life* other : running_) {
      if (stops || other->host == peer.host) model_.excuse(life, *other);
    }
    stops ? pause(life, duration_ns) : partition(life, peer, duration_ns);
    if (random_.chance(0.5) && !paused(peer) && peer.alive()) peer.endpoint->remove(life.address);
    wait(duration_ns);
  }

  void close(Life& life) {
    if (paused(life)) return;
    // An impatient one is like fi_shutdown. A patient one is still not for ever: a fence may wait for a
    // receive.
    const bool delivered =
        wait_until([&] { return life.endpoint->delivered_all(); }, pick({20 * kMillisecond, 2 * kTimeoutNs}));
    tally_["closes that delivered all"] += delivered ? 1 : 0;
    if (delivered) model_.promise_completed_sends(life);
    life.closed = true;
    fabric_.host(life.host).transport.say_goodbye(fabric_.now(), delivered);
    fabric_.flush(life.host);
    wait(some_time(22));
    start(life.host);
  }

  void compute(Life& life, Life& peer) {
    life.endpoint->compute_until(fabric_.now() + pick({kMillisecond, kSecond, kTimeoutNs + kSecond}));
    if (!peer.alive() || paused(peer) || peer.endpoint->computes()) return;
    const std::size_t bytes = pick<std::size_t>({0, 8, 3000});
    for (std::size_t count = some_size(9); count > 0; --count) model_.send(peer, life, bytes);
    fabric_.flush(peer.host);
    wait(some_time(26));
    model_.require(life.endpoint->excess_bytes() == 0, "a computing receiver stays within its budget");
    tally_["floods that filled a budget"] += life.endpoint->messenger().senders_wait() ? 1 : 0;
  }

  void run_short_of_descriptors() {
    rlimit usual{};
    getrlimit(RLIMIT_NOFILE, &usual);
    const rlimit low{.rlim_cur = 4, .rlim_max = usual.rlim_max};
    setrlimit(RLIMIT_NOFILE, &low);
    for (std::size_t steps = below(10); steps > 0; --steps) work();
    wait(some_time(20));
    setrlimit(RLIMIT_NOFILE, &usual);
  }

  void replay() {
    for (const auto& packet : recorded_) {
      const Life& to = *running_[model_.find_life(ByteReader(packet).read<wire::Header>().destination)->host];
      if (paused(to) || random_.chance(0.5)) continue;
      fabric_.host(to.host).transport.handle_datagram({packet, fabric_.now()}, fabric_.now());
    }
  }

  void make_trouble(Trouble trouble) {
    Life& life = some_life();
    Life& peer = some_peer(life);
    const std::size_t rails = fabric_.options().rails;
    const std::size_t mtu = pick({SIZE_MAX, wire::kMinPacketBytes, wire::kMinPacketBytes + some_size(13)});
    note("trouble " + std::to_string(static_cast<int>(trouble)) + " for lives " +
         std::to_string(life.number) + " and " + std::to_string(peer.number));
    switch (trouble) {
      case Trouble::kWeather:
        return change_weather();
      case Trouble::kSpine:  // one each way, dead or narrow
        fabric_.spine(0, random_.chance(0.5)).max_packet_bytes = random_.chance(0.5) ? 0 : mtu;
        return;
      case Trouble::kRail:  // any but all
        fabric_.faults().cut_rails = static_cast<unsigned>(below((1U << rails) - 1));
        return;
      case Trouble::kMtu:
        (random_.chance(0.5) ? fabric_.faults().max_packet_bytes : rail_mtu_[below(rails)]) = mtu;
        return;
      case Trouble::kPause:
        return pause(life, short_outage());
      case Trouble::kPartition:
        return partition(life, peer, short_outage());
      case Trouble::kLongOutage:
        if (random_.chance(0.3)) long_outage(life, peer);
        return;
      case Trouble::kCrash:
        return start(life.host);
      case Trouble::kClose:
        return close(life);
      case Trouble::kComputing:
        return compute(life, peer);
      case Trouble::kShortage:
        return run_short_of_descriptors();
      case Trouble::kReplay:
        return replay();
      case Trouble::kRemoval:
        for (const Life& other : model_.lives()) {
          if (&other != &life && random_.chance(0.5)) life.endpoint->remove(other.address);
        }
        return;
      default:
        return wait(pick({50 * kMillisecond, 1600 * kMillisecond}));
    }
  }

  // Chance ends. What is broken for good may stay so: a spine, a rail, the MTU.
  void calm_down() {
    note("calm");
    VirtualFabric::Faults& faults = fabric_.faults();
    faults.duplication = faults.reordering = faults.pausing = faults.corruption = 0;
    fabric_.set_loss(0);
    wait_until(
        [&] { return std::ranges::none_of(running_, [](Life* life) { return life->endpoint->computes(); }); },
        2 * kTimeoutNs);
    model_.receive_the_rest();
    const auto for_all = [&](const auto& holds) { return std::ranges::all_of(running_, holds); };
    const auto finishes = [&](const char* promise) {
      const auto delivered = [](Life* life) { return life->endpoint->delivered_all(); };
      const bool done = wait_while_moving([&] { return !model_.first_overdue() && for_all(delivered); });
      model_.require(done, promise, model_.first_overdue().value_or(Model::kNone));
      return model_.violation().empty();
    };
    while (wait_while_moving([&] { return model_.lost_receives() || !model_.first_overdue(); }) &&
           model_.lost_receives() && model_.violation().empty()) {
      model_.receive_the_rest();
      for (const Life* life : running_) fabric_.flush(life->host);
    }
    if (!finishes("all finishes in the calm")) return;
    replay();
    wait(kShortOutagesNs);
    model_.cancel_receives();
    if (!finishes("a receive that has part of a message ends")) return;

    for (Life* life : running_) {
      for (const Life& other : model_.lives()) {
        if (!other.alive()) life->endpoint->remove(other.address);
      }
    }
    const auto at_rest = [&](Life* life) {
      const transport::Transport& transport = fabric_.host(life->host).transport;
      return transport.active_peers() == 0 && transport.next_deadline() == kNever;
    };
    // Two that have removed each other's addresses watch each other for as long as they live.
    for (Life* life : running_) {
      for (const Life* other : running_) life->endpoint->insert(other->address);
    }
    model_.require(wait_until([&] { return for_all(at_rest); }, 60 * kTimeoutNs), "all comes to rest");
    wait(kSecond);
    for (Life* life : running_) {
      for (const Life& other : model_.lives()) {
        model_.require(other.alive() || !life->endpoint->remembers(other.address), "the dead are forgotten");
      }
    }
    model_.check_history();
    model_.require(fabric_.overwritten_packets() == 0, "a packet's memory stays as it is until it has left");
    tally_["pieces of packets"] += pieces_;
    tally_["joined packets"] += fabric_.joined_packets();
    tally_["blocks of send buffer"] += fabric_.pages().allocations();
  }

  void check_counters(const Life& life) {
    const transport::Counters& counters = fabric_.host(life.host).transport.counters();
    model_.require(counters.malformed_records == 0, "every record makes sense");
    model_.require(corruptible_ || counters.malformed_packets + counters.corrupt_packets == 0,
                   "every packet makes sense");
    tally_["packets sent"] += counters.packets_sent;
    tally_["records through shared memory"] += life.endpoint->shm_counter("records_received");
    tally_["neighbours diverted to the network"] += life.endpoint->shm_counter("diverted_peers");
    tally_["repairs"] += counters.repairs;
    tally_["duplicates"] += counters.duplicates;
    tally_["corrupt packets"] += counters.corrupt_packets;
    tally_["sealed replays"] += counters.replayed_packets;
    tally_["stray packets"] += counters.stray_packets;
    tally_["challenges"] += counters.challenges;
    tally_["keepalives"] += counters.keepalives;
    tally_["packet size reductions"] += counters.packet_size_reductions;
    tally_["rail failures"] += counters.rail_failures;
    tally_["peers timed out"] += counters.peers_timed_out;
  }

  Random random_;
  Tally& tally_;
  bool trace_;
  bool corruptible_ = false;  // only a checksum or a seal can catch corruption
  bool shares_memory_ = false;
  bool has_devices_ = false;
  Model model_;  // its endpoints outlive the transports
  VirtualFabric fabric_;
  std::vector<Life*> running_;  // by host
  std::vector<Trouble> troubles_;
  std::vector<Cut> cuts_;
  std::array<std::size_t, 3> rail_mtu_{SIZE_MAX, SIZE_MAX, SIZE_MAX};
  Nanos outages_ns_ = 0;
  std::vector<std::vector<std::byte>> recorded_;
  std::uint64_t pieces_ = 0;
};

}  // namespace

std::string simulate(std::uint64_t seed, Tally& tally, bool trace) {
  return Simulation(seed, tally, trace).run();
}

}  // namespace spindrift::test
