#include "cli/bench/session.h"

#include <fmt/format.h>
#include <poll.h>

#include <algorithm>
#include <cstring>

#include "cli/bench/agent.h"
#include "cli/report/progress_bar.h"
#include "io/clock.h"
#include "runtime/settings.h"
#include "wire/address_format.h"

namespace spindrift::cli::bench {
namespace {

constexpr std::uint64_t kLeastSamples = 20;
constexpr std::uint64_t kLeastWindows = 2;
constexpr std::uint64_t kMostWindowBytes = 16 * kMiB;  // or one round would take seconds on a slow link

double real(auto number) { return static_cast<double>(number); }

ControlChannel greet(const Plan& plan, const Listening& listener, const Words& request) {
  ControlChannel channel(connect_to(listener.address, listener.port, std::min(plan.timeout_ns, 3 * kSecond)));
  try {
    channel.send({kGreeting, kProtocolVersion, listener.token, join(request, " ")});
    const Words answer = channel.receive(io::now() + plan.timeout_ns).value_or(Words());
    check_for_error(answer);
    if (answer != Words{"ok"}) throw BenchError("no answer from `spindrift bench --listen`");
  } catch (const BenchError& failure) {
    throw BenchError(fmt::format("{}, TCP port {}: {}", listener.address, listener.port, failure.what()));
  }
  return channel;
}

// One of a session's two agents.
struct Side {
  std::string place;  // for errors
  std::optional<Agent> child;
  std::optional<ControlChannel> channel;  // closes first, which ends the child

  void start(const Agent::Duty& duty) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
      throw BenchError(fmt::format("cannot make a socket: {}", std::strerror(errno)));
    channel.emplace(FileDescriptor(ends[0]));
    child.emplace(ControlChannel(FileDescriptor(ends[1])), duty);
  }

  // Without waiting.
  std::optional<Words> answer() try {
    std::optional<Words> words = channel->receive(0);
    if (words) check_for_error(*words);
    return words;
  } catch (const BenchError& failure) {
    const bool crashed =
        child && child->wait_until(io::now() + 100 * kMillisecond) && !child->crash().empty();
    throw BenchError(place + (crashed ? "the provider " + child->crash() : failure.what()));
  }
};

bool share_memory(const Plan& plan, const EndpointCard& one, const EndpointCard& other) {
  const auto hash_of = [](const EndpointCard& card) {
    return wire::decode_address(std::as_bytes(std::span(card.address))).value_or(Address{}).host_hash;
  };
  return one.provider == "spindrift" && plan.shared_memory && hash_of(one) == hash_of(other) &&
         runtime::load_settings().value_or(runtime::Settings{}).shared_memory;
}

// One provider's two agents, and the runs that they are given.
class ProviderSession {
 public:
  ProviderSession(const Plan& plan, std::optional<ControlChannel> remote) : plan_(plan) {
    if (remote) {
      sides_[0].place = "on this host: ";
      sides_[0].start({.role = Agent::Role::kInitiator, .hosts = hosts_of(remote->fd())});
      sides_[1].place = fmt::format("on {}: ", plan.host);
      sides_[1].channel = std::move(remote);
    } else {
      sides_[0].start({.role = Agent::Role::kInitiator, .on_loopback = true});
      sides_[1].start({.role = Agent::Role::kResponder, .on_loopback = true});
    }
  }

  // Both at once, since a closing endpoint may wait for its peer.
  ~ProviderSession() {
    for (Side& side : sides_) side.channel.reset();
  }

  void open(Measured& measured) {
    const bool needs_rma = plan_.operations != std::vector{Operation::kSend};
    const Words order =
        to_words(AgentSetup{measured.provider, needs_rma, plan_.shared_memory, plan_.sizes.back()});
    // Loading a library may be slow, which says nothing about the network.
    const Nanos limit_ns = std::max(plan_.timeout_ns, 10 * kSecond);
    const std::array<Words, 2> cards = ask({order, order}, limit_ns, "opening the endpoints");
    const EndpointCard& local = measured.local.emplace(read_card("card", cards[0]));
    const EndpointCard& remote = measured.remote.emplace(read_card("card", cards[1]));
    if (local.provider != remote.provider)
      throw BenchError(
          fmt::format("this host's libfabric gives {}, and the other's {}", local.provider, remote.provider));
    measured.through_shared_memory = share_memory(plan_, local, remote);
    ask({to_words("meet", remote), to_words("meet", local)}, limit_ns, "exchanging addresses");
  }

  ResultPoint measure(Operation operation, std::uint64_t bytes) {
    ResultPoint point{operation, bytes};
    RunSpec run{operation, bytes};
    const RunTiming latency = run_for_the_time(run, kLeastSamples);
    const double ns_per_us = operation == Operation::kSend ? 2e3 : 1e3;  // there and back
    point.samples = run.rounds;
    point.mean_latency_us = real(latency.elapsed_ns) / real(run.rounds) / ns_per_us;
    for (std::size_t index = 0; index < kQuantiles.size(); ++index) {
      if (kQuantiles[index] == 1 || real(run.rounds) * (1 - kQuantiles[index]) > 0.999)
        point.latency_us[index] = real(std::max<Nanos>(latency.round_ns[index], 1)) / ns_per_us;
    }

    point.window = run.window = std::min(plan_.window, std::max<std::uint64_t>(kMostWindowBytes / bytes, 2));
    const RunTiming stream = run_for_the_time(run, kLeastWindows);
    point.per_second = real(run.rounds * run.window) / (real(stream.elapsed_ns) / kSecond);
    return point;
  }

 private:
  // Shorter runs warm it up, and find how many rounds fill the time. The last one counts.
  RunTiming run_for_the_time(RunSpec& run, std::uint64_t least_rounds) {
    run.rounds = 1;
    double round_ns = 0;
    for (bool calibrated = false;;) {
      const RunTiming timing = run_once(run, round_ns);
      round_ns = real(timing.elapsed_ns) / real(run.rounds);
      const double share = real(timing.elapsed_ns) / real(plan_.time_ns);
      if ((calibrated && share > 0.4) || run.rounds == kMostRounds) return timing;
      calibrated = share > 0.1;
      const double rounds = real(run.rounds) * std::min(calibrated ? 1 / share : 0.15 / share, 30.0);
      run.rounds =
          std::clamp(static_cast<std::uint64_t>(rounds) + 1, calibrated ? least_rounds : 1, kMostRounds);
    }
  }

  // On a slow link, the least number of rounds, and the untimed one before them, take longer than --time.
  RunTiming run_once(RunSpec& run, double expected_round_ns) {
    run.seed = ++runs_;
    const double allowed_ns = std::max(4 * real(plan_.time_ns), 2 * expected_round_ns * real(run.rounds + 1));
    const auto limit_ns =
        static_cast<Nanos>(std::min(real(plan_.timeout_ns) + allowed_ns, real(kLongestRunNs - kSecond)));
    run.limit_ns = limit_ns + kSecond;  // for an agent whose session has vanished
    const std::string what = runs_ == 1
                                 ? "the first transfer; does a firewall stop it? `spindrift doctor` can tell"
                                 : fmt::format("{} of {}", name_of(run.operation), format_size(run.bytes));
    const std::array<Words, 2> answers = ask({to_words(run), to_words(run)}, limit_ns, what);
    read_timing(answers[1]);
    RunTiming timing = read_timing(answers[0]);
    timing.elapsed_ns = std::max<Nanos>(timing.elapsed_ns, 1);
    return timing;
  }

  // Listens to both, since the one that fails leaves the other waiting.
  std::array<Words, 2> ask(const std::array<Words, 2>& orders, Nanos limit_ns, const std::string& what) {
    const Nanos deadline = io::now() + limit_ns;
    std::array<pollfd, 2> waits{};
    for (std::size_t index = 0; index < sides_.size(); ++index) {
      sides_[index].channel->send(orders[index]);
      waits[index] = {sides_[index].channel->fd(), POLLIN};
    }
    for (std::array<Words, 2> answers;;) {
      for (std::size_t index = 0; index < sides_.size(); ++index) {
        if (auto words = waits[index].fd >= 0 ? sides_[index].answer() : std::nullopt) {
          answers[index] = std::move(*words);
          waits[index].fd = -1;
        }
      }
      if (waits[0].fd < 0 && waits[1].fd < 0) return answers;
      if (io::now() >= deadline)
        throw BenchError(
            fmt::format("gave up after {:.3g} s (--timeout) on {}", real(limit_ns) / kSecond, what));
      const timespec pause = io::to_timespec(std::max<Nanos>(deadline - io::now(), 0));
      ppoll(waits.data(), waits.size(), &pause, nullptr);
    }
  }

  const Plan& plan_;
  std::array<Side, 2> sides_;  // the initiator, then the responder
  std::uint64_t runs_ = 0;
};

// It may have gone, and the results stand without it.
void dismiss_listener(const Results& results, const Listening& listener) try {
  const bool well =
      std::ranges::all_of(results.providers, [](const Measured& measured) { return measured.error.empty(); });
  Plan hasty = results.plan;
  hasty.timeout_ns = std::min(hasty.timeout_ns, 2 * kSecond);
  greet(hasty, listener, {"end", well ? "well" : "badly"});
} catch (const BenchError&) {
  return;
}

}  // namespace

Results measure_all(const Plan& plan, std::optional<Listening> listener) {
  Results results{plan};
  ProgressBar progress;
  const double points = real(plan.operations.size() * plan.sizes.size());
  for (const std::string& provider : plan.providers) {
    std::optional<ControlChannel> remote;
    if (listener && results.providers.empty()) {
      remote = greet(plan, *listener, {"measure"});
      // A name may have several addresses, and the listener serves one client.
      listener->address = hosts_of(remote->fd()).peer;
    }
    const double earlier = real(results.providers.size());
    Measured& measured = results.providers.emplace_back(Measured{provider});
    try {
      if (listener && !remote) remote = greet(plan, *listener, {"measure"});
      ProviderSession session(plan, std::move(remote));
      session.open(measured);
      for (const Operation operation : plan.operations) {
        for (const std::uint64_t bytes : plan.sizes) {
          progress.show((earlier + real(measured.points.size()) / points) / real(plan.providers.size()),
                        fmt::format("{} {} {}", provider, name_of(operation), format_size(bytes)));
          measured.points.push_back(session.measure(operation, bytes));
        }
      }
    } catch (const BenchError& failure) {
      measured.error = failure.what();
    }
  }
  if (listener) dismiss_listener(results, *listener);
  return results;
}

}  // namespace spindrift::cli::bench
