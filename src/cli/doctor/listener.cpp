#include "cli/doctor/listener.h"

#include <fmt/format.h>
#include <poll.h>

#include <algorithm>

#include "io/clock.h"

namespace spindrift::cli::doctor {
namespace {

constexpr Nanos kAbandonedAfterNs = 5 * kSecond;
constexpr Nanos kGraceNs = 60 * kSecond;
// So that a flood cannot keep us from the clock.
constexpr int kMostReadsInARow = 1024;

FileDescriptor open_beacon(const Locator& local) {
  io::SocketAddress address(local, 0);
  FileDescriptor beacon(socket(address.get()->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  io::set_option(beacon, SOL_SOCKET, SO_REUSEADDR, 1);
  if (local.type == Locator::Type::kIpv6) io::set_option(beacon, IPPROTO_IPV6, IPV6_V6ONLY, 1);
  if (bind(beacon.get(), address.get(), address.size()) != 0 || listen(beacon.get(), 128) != 0) return {};
  return beacon;
}

template <typename Handle>
void read_waiting(const ProbeSocket& socket, const Handle& handle) {
  for (int reads = 0; reads < kMostReadsInARow; ++reads) {
    const std::optional<Arrival> arrival = socket.receive();
    if (!arrival) return;
    handle(*arrival);
  }
}

}  // namespace

Result<ProbeListener> ProbeListener::open(std::uint16_t port, std::string token) {
  ProbeListener listener;
  listener.token_ = std::move(token);
  for (const Locator::Type family : {Locator::Type::kIpv4, Locator::Type::kIpv6}) {
    Result<ProbeSocket> door = ProbeSocket::open({.type = family, .port = port});
    if (!door && family == Locator::Type::kIpv6) continue;  // many hosts have it turned off
    if (!door) return fail(door.error().message + "; --port chooses another");
    listener.beacons_.push_back(open_beacon(door->locator()));
    listener.doors_.push_back(std::move(*door));
    port = listener.port();
  }
  return listener;
}

std::optional<std::string> ProbeListener::serve(const EndpointSockets& endpoint, const Introduction& ours,
                                                Nanos deadline) {
  while (!is_finished() && io::now() < deadline + (is_busy() ? kGraceNs : 0)) answer_arrivals(endpoint, ours);
  return is_finished() ? std::optional(session_->caller) : std::nullopt;
}

void ProbeListener::serve_until_readable(const EndpointSockets& endpoint, const Introduction& ours,
                                         int descriptor) {
  for (pollfd wait{descriptor, POLLIN}; !is_finished() && poll(&wait, 1, 0) <= 0;)
    answer_arrivals(endpoint, ours);
}

void ProbeListener::answer_arrivals(const EndpointSockets& endpoint, const Introduction& ours) {
  std::vector<int> sockets = {endpoint.receiver.fd()};
  for (const ProbeSocket& door : doors_) sockets.push_back(door.fd());
  wait_for_input(sockets, io::now() + 100 * kMillisecond);
  // Probes first, so that a tally covers all that were sent before it.
  read_waiting(endpoint.receiver, [&](const Arrival& arrival) { answer_probe(endpoint, arrival); });
  for (const ProbeSocket& door : doors_)
    read_waiting(door, [&](const Arrival& arrival) { answer_question(door, arrival, ours); });
}

bool ProbeListener::is_busy() const { return session_ && io::now() - session_->heard_at < kAbandonedAfterNs; }

void ProbeListener::answer_question(const ProbeSocket& socket, const Arrival& arrival,
                                    const Introduction& ours) {
  std::optional<Header> header = header_of(arrival.bytes);
  if (!header || header->is_answer != 0 || arrival.bytes.size() < kQuestionBytes) return;
  header->is_answer = 1;
  if (!session_ || session_->id != header->session) {
    if (header->kind != ProbeKind::kHello) return;
    const ProbeHello hello = *body_of<ProbeHello>(arrival.bytes);
    const bool has_token = is_same_token(text_of(hello.token), token_);
    if (!has_token || is_busy()) {
      header->kind = has_token ? ProbeKind::kBusy : ProbeKind::kWrongToken;
      return socket.answer(arrival, encode(*header, std::uint8_t()));
    }
    session_ =
        Session{.id = header->session,
                .caller = fmt::format("{} ({})", text_of(hello.caller.name), io::host_text(arrival.source))};
  }
  session_->heard_at = io::now();
  if (header->kind == ProbeKind::kHello) socket.answer(arrival, encode(*header, ours));
  if (header->kind == ProbeKind::kTally)
    socket.answer(arrival, encode(*header, session_->tallies[header->rail]));
  if (header->kind == ProbeKind::kGoodbye) session_->finished = true;
}

void ProbeListener::answer_probe(const EndpointSockets& endpoint, const Arrival& arrival) {
  std::optional<Header> header = header_of(arrival.bytes);
  std::optional<ProbeTiming> timing = body_of<ProbeTiming>(arrival.bytes);
  if (!header || !timing || header->is_answer != 0 || !session_ || header->session != session_->id ||
      header->rail >= endpoint.rails.size()) {
    return;
  }
  session_->heard_at = io::now();
  if (header->kind == ProbeKind::kProbe) {
    Tally& tally = session_->tallies[header->rail];
    tally.source = {arrival.source};
    ++tally.arrivals[header->path];
  } else if (header->kind != ProbeKind::kSized && header->kind != ProbeKind::kFence) {
    return;
  }
  header->is_answer = 1;
  timing->hops_left = static_cast<std::uint16_t>(arrival.hops_left);
  timing->held_ns = static_cast<std::uint32_t>(
      std::clamp<Nanos>(io::read_clock(CLOCK_REALTIME) - arrival.at, 0, UINT32_MAX));
  Locator caller = arrival.source;
  caller.port = timing->answer_port;
  io::PathSockets& paths = *endpoint.paths[header->rail];
  send_datagram(paths[header->path % paths.size()].fd(), caller,
                encode(*header, *timing, arrival.bytes.size()));
}

}  // namespace spindrift::cli::doctor
