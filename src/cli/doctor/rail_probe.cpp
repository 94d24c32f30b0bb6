#include "cli/doctor/rail_probe.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>

#include "cli/doctor/route_trace.h"
#include "io/clock.h"
#include "wire/packet.h"

namespace spindrift::cli::doctor {
namespace {

constexpr Nanos kSilenceNs = 100 * kMillisecond;
constexpr int kMostSilences = 6;
constexpr int kStartingHops = 64;
// Few enough for a socket buffer of the stock size, so that any loss is the network's.
constexpr std::size_t kLargePacketsAtOnce = 8;

// A bisection of one path's largest payload.
struct SizeBounds {
  unsigned passes = kProbeBytes;
  unsigned fails = 0;
  unsigned trying = 0;
  unsigned drops = 0;  // of the size that is being tried

  bool is_settled() const { return passes + 1 >= fails; }
};

class RailProber {
 public:
  RailProber(const ProbeSocket& receiver, io::PathSockets& sockets, const Header& header, RailReport& report)
      : receiver_(receiver), sockets_(sockets), header_(header), report_(report), rtts_(sockets.size()) {
    for (std::size_t path = 0; path < sockets.size(); ++path) {
      set_hop_limit(sockets[path].fd(), report.local, kStartingHops);
      report.paths.push_back({.port = bound_locator(sockets[path].fd()).port});
    }
  }

  // In rounds that wait for their answers, so that the probe makes no queue of its own.
  void send_probes(unsigned rounds) {
    for (std::uint32_t round = 0; round < rounds && silences_ < kMostSilences; ++round) {
      // The first of a round finds cold caches, so the paths take turns at that.
      for (std::size_t step = 0; step < sockets_.size(); ++step) {
        const std::size_t path = (round + step) % sockets_.size();
        send(ProbeKind::kProbe, path, round, kProbeBytes);
        ++report_.paths[path].sent;
      }
      collect(lull_ns(), [&] {
        return std::ranges::all_of(rtts_, [&](const auto& rtts) { return rtts.contains(round); });
      });
    }
    const std::size_t sent = report_.paths.front().sent;
    if (silences_ == kMostSilences) return;
    collect(kSilenceNs, [&] {
      return std::ranges::all_of(rtts_, [&](const auto& rtts) { return rtts.size() == sent; });
    });
  }

  void sum_up(const Tally& tally) {
    // A listener that was held up has answered by now.
    const Nanos deadline = io::now() + kSilenceNs;
    while (io::now() < deadline && take_answer()) continue;
    report_.seen_as = tally.source[0];
    for (std::size_t index = 0; index < sockets_.size(); ++index) {
      PathReport& path = report_.paths[index];
      std::vector<Nanos> rtts;
      for (const auto& [round, rtt] : rtts_[index]) rtts.push_back(rtt);
      std::ranges::sort(rtts);
      path.answered = static_cast<unsigned>(rtts.size());
      path.arrived = std::clamp<unsigned>(tally.arrivals[index], path.answered, path.sent);
      if (rtts.empty()) continue;
      path.least_rtt_ns = rtts.front();
      path.median_rtt_ns = rtts[rtts.size() / 2];
    }
  }

  void find_mtus() {
    constexpr Nanos kLongestSearchNs = 20 * kSecond;
    const unsigned headers = header_bytes(report_.local);
    const unsigned largest = report_.mtu - headers;
    sizes_.assign(sockets_.size(), {.fails = largest + 1, .trying = largest});
    silences_ = 0;
    for (const Nanos deadline = io::now() + kLongestSearchNs;
         io::now() < deadline && silences_ < kMostSilences;) {
      std::vector<std::size_t> batch;
      for (std::size_t path = 0; path < sizes_.size() && batch.size() < kLargePacketsAtOnce; ++path) {
        if (!report_.paths[path].is_dead() && !sizes_[path].is_settled()) batch.push_back(path);
      }
      if (batch.empty()) break;
      fences_ = 0;
      for (const std::size_t path : batch) {
        send(ProbeKind::kSized, path, 0, sizes_[path].trying);
        send(ProbeKind::kFence, path, sizes_[path].trying, kProbeBytes);
      }
      // A fence on a path without loss will come, however slow the path is.
      const bool is_lossy = std::ranges::any_of(
          batch, [&](std::size_t path) { return rtts_[path].size() < report_.paths[path].sent; });
      collect(is_lossy ? lull_ns() : kSilenceNs, [&] { return fences_ >= batch.size(); });
    }
    for (std::size_t path = 0; path < sizes_.size(); ++path) {
      if (!report_.paths[path].is_dead() && sizes_[path].is_settled())
        report_.paths[path].mtu = sizes_[path].passes + headers;
    }
  }

 private:
  void send(ProbeKind kind, std::size_t path, std::uint32_t number, std::size_t bytes) {
    Header header = header_;
    header.kind = kind;
    header.path = static_cast<std::uint8_t>(path);
    header.number = number;
    const ProbeTiming timing{.sent_at = io::read_clock(CLOCK_REALTIME), .answer_port = report_.local.port};
    if (const int error = send_datagram(sockets_[path].fd(), report_.remote, encode(header, timing, bytes));
        error != 0)
      report_.send_error = error;
  }

  Nanos lull_ns() const { return 2 * kMillisecond + 2 * std::min(least_rtt_ns_, kSilenceNs); }

  // Until all is there, or the answers have paused for `lull_ns`, or none has come at all.
  void collect(Nanos lull_ns, const std::function<bool()>& is_complete) {
    const Nanos latest = io::now() + 2 * kSecond;
    bool heard = false;
    for (Nanos until = io::now() + kSilenceNs; !is_complete() && io::now() < latest;) {
      if (take_answer()) {
        heard = true;
        until = io::now() + lull_ns;
      } else if (io::now() < until) {
        wait_for_input(std::array{receiver_.fd()}, until);
      } else {
        break;
      }
    }
    silences_ = heard || is_complete() ? 0 : silences_ + 1;
  }

  // False when nothing waits.
  bool take_answer() {
    const std::optional<Arrival> arrival = receiver_.receive();
    if (!arrival) return false;
    const auto header = header_of(arrival->bytes);
    const auto timing = body_of<ProbeTiming>(arrival->bytes);
    if (!header || !timing || header->is_answer == 0 || header->session != header_.session ||
        header->rail != header_.rail || header->path >= sockets_.size()) {
      return true;
    }
    if (header->kind == ProbeKind::kProbe) {
      note_probe(*header, *timing, arrival->at);
    } else if (!sizes_.empty()) {
      note_size(*header, static_cast<unsigned>(arrival->bytes.size()));
    }
    return true;
  }

  void note_probe(const Header& header, const ProbeTiming& timing, Nanos arrived_at) {
    if (header.number >= report_.paths[header.path].sent || timing.sent_at < 0) return;
    const Nanos rtt_ns = std::clamp<Nanos>(arrived_at - timing.held_ns - timing.sent_at, 0, 60 * kSecond);
    rtts_[header.path].emplace(header.number, rtt_ns);
    least_rtt_ns_ = std::min(least_rtt_ns_, rtt_ns);
    if (timing.hops_left > 0 && timing.hops_left <= kStartingHops)
      report_.hops = std::max<unsigned>(report_.hops.value_or(0), kStartingHops - timing.hops_left);
  }

  // Only a fence proves a drop: a timeout could be a busy host.
  void note_size(const Header& header, unsigned bytes) {
    SizeBounds& size = sizes_[header.path];
    if (header.kind == ProbeKind::kFence) ++fences_;
    if (header.kind == ProbeKind::kSized && bytes == size.trying) {
      size.passes = bytes;
    } else if (header.kind == ProbeKind::kFence && header.number == size.trying &&
               ++size.drops >= drops_to_believe(header.path)) {
      size.fails = std::max(size.trying, size.passes + 1);
    } else {
      return;
    }
    size.trying = (size.passes + size.fails) / 2;
    size.drops = 0;
  }

  // So many in a row that the path's random loss would do it once in a million times.
  unsigned drops_to_believe(std::size_t index) const {
    const PathReport& path = report_.paths[index];
    const double loss = std::min((path.sent - path.answered + 2.0) / (path.sent + 2), 0.8);
    return static_cast<unsigned>(std::ceil(std::log(1e-6) / std::log(std::max(loss, 0.03))));
  }

  const ProbeSocket& receiver_;
  io::PathSockets& sockets_;
  Header header_;
  RailReport& report_;
  std::vector<std::map<std::uint32_t, Nanos>> rtts_;  // of each path, by round
  Nanos least_rtt_ns_ = kNever;
  int silences_ = 0;  // waits in a row that heard nothing
  std::vector<SizeBounds> sizes_;
  std::size_t fences_ = 0;
};

}  // namespace

Result<RailReport> probe_rail(const EndpointSockets& endpoint, Contact& contact, const Introduction& listener,
                              RailPair rails, unsigned probes) {
  const io::Interface& interface = endpoint.rails[rails.ours];
  const unsigned headers = header_bytes(interface.locator);
  RailReport report{
      .interface = interface.name,
      .local = interface.locator,
      .remote = listener.rails[rails.theirs],
      .mtu = std::clamp<unsigned>(std::min<unsigned>(interface.mtu, listener.mtus[rails.theirs]),
                                  kProbeBytes + headers, wire::kMaxPacketBytes + headers)};
  report.local.port = endpoint.receiver.locator().port;
  const Header header{.session = contact.session(), .rail = static_cast<std::uint8_t>(rails.theirs)};
  io::PathSockets& sockets = *endpoint.paths[rails.ours];

  RailProber prober(endpoint.receiver, sockets, header, report);
  prober.send_probes(probes);
  const std::optional<Tally> tally = contact.tally(rails.theirs);
  if (!tally) return fail("the listener stopped answering in the middle of the probe");
  prober.sum_up(*tally);
  prober.find_mtus();
  trace_routes(sockets, header, report);
  return report;
}

}  // namespace spindrift::cli::doctor
