#include "cli/bench/listener.h"

#include <fmt/format.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <utility>

#include "cli/bench/agent.h"
#include "cli/bench/protocol.h"
#include "cli/cluster/token.h"
#include "cli/system/process.h"
#include "io/clock.h"

namespace spindrift::cli::bench {
namespace {

constexpr Nanos kGreetingNs = 2 * kSecond;
constexpr int kMostStrangersNamed = 10;

// Null for a greeting that this listener can serve.
const char* refusal_of(const Words& greeting, const std::string& token, bool is_free_for_it) {
  if (greeting[1] != kProtocolVersion) return "the two hosts have different versions of Spindrift";
  if (!is_same_token(greeting[2], token)) return "the token is not the one that the listener printed";
  if (!is_free_for_it) return "the listener is serving another host";
  return greeting.size() > 3 && contains({"measure", "end"}, greeting[3]) ? nullptr
                                                                          : "the request is unknown";
}

// Yields its request.
Words accept_greeting(ControlChannel& channel, const std::string& token, bool is_free_for_it,
                      Nanos deadline) {
  const Words words = channel.receive(std::min(deadline, io::now() + kGreetingNs)).value_or(Words());
  if (words.size() < 3 || words[0] != kGreeting) throw BenchError("it is not `spindrift bench`");
  const char* refusal = refusal_of(words, token, is_free_for_it);
  channel.send(refusal != nullptr ? error_words(refusal) : Words{"ok"});
  if (refusal != nullptr) throw BenchError(refusal);
  return {words.begin() + 3, words.end()};
}

// False when the time is up.
bool wait_for_caller(const FileDescriptor& listener, int lifeline, Nanos deadline) {
  std::array<pollfd, 2> waits{{{listener.get(), POLLIN}, {lifeline, POLLIN}}};
  const timespec pause = io::to_timespec(std::max<Nanos>(deadline - io::now(), 0));
  const int ready = ppoll(waits.data(), waits.size(), &pause, nullptr);
  if (waits[1].revents != 0) throw BenchError("the starter has gone");
  return ready != 0;
}

double in_seconds(Nanos time) { return static_cast<double>(time) / kSecond; }

}  // namespace

void listen_for_one_run(const Plan& plan, const std::string& bind_address) {
  const Result<std::string> token = token_for_listener();
  if (!token) throw BenchError(token.error().message);
  const FileDescriptor listener = listen_on(bind_address, plan.port);
  const std::uint16_t port = port_of(listener);
  tell(fmt::format("listening on TCP port {} for {:g} s; on the other host, run: {}={} spindrift bench {}{}",
                   port, in_seconds(plan.wait_ns), kTokenVariable, *token,
                   bind_address.empty() ? own_host_name() : bind_address,
                   port == kDefaultPort ? "" : fmt::format(" --port {}", port)));
  serve_one_run(listener, plan, *token);
}

void serve_one_run(const FileDescriptor& listener, const Plan& plan, const std::string& token, int lifeline) {
  const Nanos ends_at = io::now() + plan.time_limit_ns;
  Nanos deadline = std::min(ends_at, io::now() + plan.wait_ns);
  std::string client;
  int strangers = 0;
  while (io::now() < deadline && wait_for_caller(listener, lifeline, deadline)) {
    ControlChannel channel(FileDescriptor(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC)));
    if (channel.fd() < 0) continue;
    const Hosts hosts = hosts_of(channel.fd());
    Words request;
    try {
      request = accept_greeting(channel, token, client.empty() || client == hosts.peer, deadline);
    } catch (const BenchError& failure) {
      if (++strangers <= kMostStrangersNamed)
        tell(fmt::format("turned away {}: {}", hosts.peer, failure.what()));
      continue;
    }
    if (request.front() == "end") {
      if (client.empty()) continue;
      if (request.back() != "well") throw BenchError(fmt::format("the run failed: {} shows why", client));
      return tell(fmt::format("done: {} has the results", client));
    }
    if (std::exchange(client, hosts.peer).empty()) tell(fmt::format("measuring with {}", client));
    Agent agent(std::move(channel), {.hosts = hosts});
    agent.wait_until(ends_at);
    if (!agent.crash().empty()) tell("the provider " + agent.crash());
    deadline = std::min(ends_at, io::now() + plan.wait_ns);
  }
  if (io::now() >= ends_at) throw BenchError("the listener's time is up (--time-limit)");
  throw BenchError(client.empty()
                       ? fmt::format("no other host came in {:g} s (--wait)", in_seconds(plan.wait_ns))
                       : fmt::format("{} left without ending its run", client));
}

}  // namespace spindrift::cli::bench
