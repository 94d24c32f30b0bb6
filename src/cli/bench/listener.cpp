#include "cli/bench/listener.h"

#include <fmt/format.h>
#include <poll.h>

#include <algorithm>
#include <utility>

#include "cli/bench/agent.h"
#include "cli/bench/protocol.h"
#include "io/clock.h"

namespace spindrift::cli::bench {
namespace {

constexpr Nanos kGreetingNs = 2 * kSecond;
constexpr int kMostStrangersNamed = 10;

// The rest of a greeting that this listener can serve.
Words accept_greeting(Channel& channel, const std::string& peer, const std::string& client, Nanos deadline) {
  const Words words = channel.receive(std::min(deadline, io::now() + kGreetingNs)).value_or(Words());
  if (words.size() < 3 || words[0] != kGreeting) throw Failure("it is not `spindrift bench`");
  const char* refusal = words[1] != kProtocolVersion ? "the two hosts have different versions of Spindrift"
                        : !client.empty() && peer != client ? "the listener is serving another host"
                        : words[2] != "measure" && (words[2] != "end" || client.empty())
                            ? "the request is unknown"
                            : nullptr;
  channel.send(refusal != nullptr ? error_words(refusal) : Words{"ok"});
  if (refusal != nullptr) throw Failure(refusal);
  return {words.begin() + 2, words.end()};
}

}  // namespace

void listen_for_one_run(const Plan& plan, const std::string& bind_address) {
  const FileDescriptor listener = listen_on(bind_address, plan.port);
  const double wait_s = static_cast<double>(plan.wait_ns) / kSecond;
  tell(fmt::format("listening on TCP port {} for {:g} s: run `spindrift bench THIS-HOST` on the other host",
                   port_of(listener), wait_s));
  const Nanos ends_at = io::now() + plan.time_limit_ns;
  Nanos deadline = std::min(ends_at, io::now() + plan.wait_ns);
  std::string client;
  int strangers = 0;
  while (io::now() < deadline && wait_for(listener.get(), POLLIN, deadline)) {
    Channel channel(FileDescriptor(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC)));
    if (channel.fd() < 0) continue;
    const Hosts hosts = hosts_of(channel.fd());
    Words request;
    try {
      request = accept_greeting(channel, hosts.peer, client, deadline);
    } catch (const Failure& failure) {
      if (++strangers <= kMostStrangersNamed)
        tell(fmt::format("turned away {}: {}", hosts.peer, failure.what()));
      continue;
    }
    if (request.front() == "end") {
      if (request.back() != "well") throw Failure(fmt::format("the run failed: {} shows why", client));
      return tell(fmt::format("done: {} has the results", client));
    }
    if (std::exchange(client, hosts.peer).empty()) tell(fmt::format("measuring with {}", client));
    Agent agent(std::move(channel), {.hosts = hosts});
    agent.wait_until(ends_at);
    if (!agent.crash().empty()) tell("the provider " + agent.crash());
    deadline = std::min(ends_at, io::now() + plan.wait_ns);
  }
  if (io::now() >= ends_at) throw Failure("the listener's time is up (--time-limit)");
  throw Failure(client.empty() ? fmt::format("no other host came in {:g} s (--wait)", wait_s)
                               : fmt::format("{} left without ending its run", client));
}

}  // namespace spindrift::cli::bench
