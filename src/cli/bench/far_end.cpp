#include "cli/bench/far_end.h"

#include <fmt/format.h>

#include "cli/bench/listener.h"
#include "cli/bench/sockets.h"
#include "cli/cluster/hosts.h"
#include "cli/cluster/token.h"
#include "io/clock.h"
#include "io/interface.h"
#include "runtime/settings.h"

namespace spindrift::cli::bench {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Listening, address, port, token)

namespace {

const std::string& checked_name(const std::string& host) {
  if (!is_host_name(host)) throw BenchError(fmt::format("'{}' is not a host's name", host));
  return host;
}

// The one that a rank would use.
std::string own_address() {
  const auto interfaces =
      io::usable_interfaces(runtime::load_settings().value_or(runtime::Settings{}).iface, false);
  return interfaces ? io::host_text(interfaces->front().locator) : "";
}

// The usual port, for which a firewall may have been opened, unless another run has it.
FileDescriptor listen_where_free(std::uint16_t port) try {
  return listen_on("", port);
} catch (const BenchError&) {
  if (port != kDefaultPort) throw;
  return listen_on("", 0);
}

}  // namespace

FarEnd::FarEnd(const Plan& plan, const std::string& ssh)
    : remote_(checked_name(plan.host), ssh, agent_command({"bench", fmt::format("--port={}", plan.port)})) {
  const Result<Listening> answer = remote_.receive<Listening>(io::now() + kAgentStartNs);
  if (!answer) {
    throw BenchError(fmt::format(
        "cannot start the far end on {}: {}. Without ssh, run `spindrift bench --listen` there, and set {} "
        "here to the token that it prints",
        plan.host, answer.error().message, kTokenVariable));
  }
  listening_ = *answer;
  // The name chooses the network, unless only ssh or Slurm knows it.
  const std::string name = plan.host.substr(plan.host.find('@') + 1);
  if (is_known_host(name) || listening_.address.empty()) listening_.address = name;
}

void serve_as_far_end(const Plan& plan) {
  const Result<std::string> token = random_token();
  if (!token) throw BenchError(token.error().message);
  const FileDescriptor listener = listen_where_free(plan.port);
  answer_starter(Listening{own_address(), port_of(listener), *token});
  Plan patient = plan;
  patient.time_limit_ns = kLongestListeningNs;  // the starter's leaving ends it
  serve_one_run(listener, patient, *token, STDIN_FILENO);
}

}  // namespace spindrift::cli::bench
