#include "cli/bench/agent.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>
#include <utility>

#include "cli/bench/loops.h"
#include "cli/run/preflight.h"
#include "cli/system/process.h"
#include "io/clock.h"
#include "wire/address_format.h"

namespace spindrift::cli::bench {
namespace {

constexpr Nanos kLongestIdleNs = 60 * kSecond;
constexpr Nanos kClosingNs = kSecond;

// Every other one of the cores that we may use.
void take_half_of_the_cores(Agent::Role role) {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof(cores), &cores) != 0 || CPU_COUNT(&cores) < 2) return;
  bool keep = role == Agent::Role::kInitiator;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &cores) && !std::exchange(keep, !keep)) CPU_CLR(core, &cores);
  }
  sched_setaffinity(0, sizeof(cores), &cores);
}

// Returns the address to open the endpoint on, if it is ours to choose.
std::string prepare_environment(const AgentSetup& setup, const Agent::Duty& duty) {
  Environment environment = current_environment();
  environment.erase("FI_PROVIDER");
  if (duty.on_loopback) environment.erase("FI_SPINDRIFT_IFACE");
  if (!setup.shared_memory) environment["FI_SPINDRIFT_SHM"] = "off";
  const std::string core = setup.provider.substr(0, setup.provider.find(';'));
  if (core == "spindrift") {
    const Result<Path> provider = find_provider(own_executable());
    if (!provider) throw BenchError(provider.error().message);
    environment["FI_PROVIDER_PATH"] = provider->parent_path();
  }
  replace_environment(environment);
  if (core == "spindrift") return value_of(environment, "FI_SPINDRIFT_IFACE").empty() ? duty.hosts.own : "";
  return contains({"shm", "sm2", "efa", "cxi", "opx", "psm", "psm2"}, core) ? "" : duty.hosts.own;
}

// Else the other end could turn our traffic on a third host.
void check_destination(const FabricEndpoint& endpoint, const std::string& address,
                       const std::string& peer_host) {
  Words hosts;
  if (endpoint.card().provider == "spindrift") {
    const Result<Address> decoded = wire::decode_address(std::as_bytes(std::span(address)));
    if (!decoded) throw BenchError("the other end's address: " + decoded.error().message);
    for (std::size_t rail = 0; rail < decoded->locators.size(); ++rail) {
      const std::string text = to_string(decoded->locators[rail]);
      const std::size_t bracket = text.starts_with('[') ? 1 : 0;
      hosts.push_back(text.substr(bracket, text.rfind(':') - 2 * bracket));
    }
  } else if (const std::uint32_t format = endpoint.address_format();
             format == FI_SOCKADDR || format == FI_SOCKADDR_IN || format == FI_SOCKADDR_IN6) {
    sockaddr_storage socket_address{};
    std::memcpy(&socket_address, address.data(), std::min(address.size(), sizeof(socket_address)));
    hosts.push_back(host_in(socket_address));
  }
  for (const std::string& host : hosts) {
    if (host == peer_host) continue;
    throw BenchError(
        fmt::format("the other end connected from {} but has its endpoint on {}: set FI_SPINDRIFT_IFACE "
                    "on both hosts or on neither, and have no NAT between them",
                    peer_host, host));
  }
}

// The other agent may need our provider's progress to finish its run.
Words next_order(ControlChannel& channel, FabricEndpoint* endpoint) {
  for (const Nanos deadline = io::now() + kLongestIdleNs; io::now() < deadline;) {
    if (auto words = channel.receive(endpoint != nullptr ? io::now() + kMillisecond : deadline))
      return *words;
    if (endpoint != nullptr) endpoint->poll();
  }
  throw BenchError("the other end has fallen silent");
}

[[noreturn]] void obey(ControlChannel& channel, const Agent::Duty& duty,
                       std::optional<FabricEndpoint>& endpoint) {
  const AgentSetup setup = read_setup(next_order(channel, nullptr));
  const std::string local_address = prepare_environment(setup, duty);
  endpoint.emplace(setup, local_address, channel.fd());
  channel.send(to_words("card", endpoint->card()));

  const EndpointCard peer = read_card("meet", next_order(channel, nullptr));
  if (!local_address.empty()) check_destination(*endpoint, peer.address, duty.hosts.peer);
  endpoint->meet(peer);
  channel.send({"ok"});

  for (;;) {
    const RunSpec run = read_run(next_order(channel, &*endpoint), setup);
    endpoint->set_deadline(io::now() + run.limit_ns);
    RunTiming timing;
    if (duty.role == Agent::Role::kInitiator) {
      timing = initiate(*endpoint, run);
    } else {
      respond(*endpoint, run);
    }
    endpoint->set_deadline(kNever);
    channel.send(to_words(timing));
  }
}

int work(ControlChannel& channel, const Agent::Duty& duty) {
  if (duty.on_loopback) take_half_of_the_cores(duty.role);
  std::optional<FabricEndpoint> endpoint;
  int status = 1;
  try {
    obey(channel, duty, endpoint);
  } catch (const ControlChannel::Closed&) {
    status = 0;
  } catch (const std::exception& error) {
    const std::string line = join(error_words(error.what()), " ") + "\n";
    send(channel.fd(), line.data(), line.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
  }
  // An endpoint lingers for a peer that it cannot reach, while a listener has the next provider to serve.
  std::signal(SIGALRM, [](int) { _exit(1); });
  alarm(kClosingNs / kSecond);
  return status;
}

// A copy of another agent's channel would keep that from ever reading as closed.
void close_descriptors_but(int channel, int lifeline) {
  for (const Path& path : list_folder("/proc/self/fd")) {
    const int number = std::atoi(path.filename().c_str());
    if (number > STDERR_FILENO && number != channel && number != lifeline) close(number);
  }
}

}  // namespace

Agent::Agent(ControlChannel channel, const Duty& duty) {
  std::array<int, 2> ends{-1, -1};
  const pid_t parent = getpid();
  std::fflush(nullptr);
  pid_ = pipe2(ends.data(), O_CLOEXEC) == 0 ? fork() : -1;
  lifeline_ = FileDescriptor(ends[0]);
  const FileDescriptor its_end(ends[1]);
  if (pid_ < 0) throw BenchError(fmt::format("cannot start a process: {}", std::strerror(errno)));
  if (pid_ > 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  close_descriptors_but(channel.fd(), its_end.get());
  dup2(STDERR_FILENO, STDOUT_FILENO);  // a provider's chatter must not spoil the results
  _exit(getppid() == parent ? work(channel, duty) : 1);
}

Agent::~Agent() {
  if (wait_until(io::now() + kClosingNs)) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

bool Agent::wait_until(Nanos deadline) {
  if (int status = 0;
      !status_ && wait_for(lifeline_.get(), POLLIN, deadline) && waitpid(pid_, &status, 0) == pid_)
    status_ = status;
  return status_.has_value();
}

std::string Agent::crash() const {
  return status_ && WIFSIGNALED(*status_) ? fmt::format("crashed ({})", strsignal(WTERMSIG(*status_))) : "";
}

}  // namespace spindrift::cli::bench
