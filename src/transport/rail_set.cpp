#include "transport/rail_set.h"

#include <algorithm>

namespace spindrift::transport {
namespace {

constexpr int kProbesBeforePings = 2;
constexpr int kProbesBeforeGivingUp = 3;
constexpr Nanos kFirstPingIntervalNs = kMillisecond;
constexpr Nanos kLongestPingIntervalNs = 500 * kMillisecond;

}  // namespace

RailSet::RailSet(SenderResources& resources, SignalQueue& signals, const Address& own, const Address& peer,
                 RemoteHost& host)
    : host_(host), counters_(resources.counters), signals_(signals) {
  for (std::size_t remote = 0; remote < host.rails.size(); ++remote) {
    const Route route = plan_route(resources.config, own, peer, remote);
    members_.push_back(std::make_unique<Member>(resources, route, host.rails[remote]));
    if (!route.standby) primary_ |= static_cast<std::uint8_t>(1U << remote);
  }
  set_working(host.working_rails);
}

void RailSet::set_working(unsigned working) {
  host_.working_rails = working_ = static_cast<std::uint8_t>(working);
  const unsigned primaries = working & primary_;
  in_use_ = static_cast<std::uint8_t>(primaries != 0 ? primaries : 1U << std::countr_zero(working));
}

// Rails that are down are tried only while there is data to send, so they cost an idle peer nothing.
Rail* RailSet::choose_among_several(Nanos now, bool urgent) {
  Rail* best = nullptr;
  for (std::size_t index = 0; index < size(); ++index) {
    Rail& rail = (*this)[index];
    if (!works(index) && !rail.route().standby) ping_if_due(*members_[index], now);
    if ((in_use_ >> index & 1) == 0 || !rail.may_send(now, urgent)) continue;
    if (best == nullptr || rail.load() < best->load()) best = &rail;
  }
  return best;
}

void RailSet::ping_if_due(Member& member, Nanos now) {
  if (now < member.ping_at) return;
  member.ping_interval_ns =
      std::clamp(2 * member.ping_interval_ns, kFirstPingIntervalNs, kLongestPingIntervalNs);
  member.ping_at = now + member.ping_interval_ns;
  signals_.ping(member.rail.route().remote);
}

void RailSet::handle_silence(Rail& rail, Nanos now, IntrusiveList<SentPacket>& lost) {
  if (rail.probes_in_a_row() < kProbesBeforePings) return;
  const std::size_t silent = rail.route().remote;
  bool another_answers = false;
  for (std::size_t index = 0; index < size(); ++index) {
    if (index == silent) continue;
    if (works(index) && (*this)[index].answered_at() > rail.silent_since()) {
      another_answers = true;
    } else {
      signals_.ping(static_cast<std::uint8_t>(index));
    }
  }
  if (!another_answers || rail.probes_in_a_row() < kProbesBeforeGivingUp) return;
  set_working(working_ & ~(1U << silent));
  members_[silent]->ping_interval_ns = 0;
  members_[silent]->ping_at = now;
  rail.evacuate(now, lost);
  rail.host().controller().on_losses_explained();
  ++counters_.rail_failures;
}

void RailSet::handle_pong(std::uint32_t index, Nanos now) {
  if (index >= size()) return;
  (*this)[index].note_pong(now);
  set_working(working_ | 1U << index);
}

// The way back may be as hard to find, so a sweep asks for several pongs.
void RailSet::ping_all(std::size_t pings) {
  for (std::size_t index = 0; index < size(); ++index) {
    for (std::size_t ping = 0; ping < pings; ++ping)
      signals_.ping(static_cast<std::uint8_t>(index), pings > 1 ? wire::kAckNow : 0);
  }
}

std::size_t RailSet::in_flight_bytes() const {
  std::size_t bytes = 0;
  for (const auto& member : members_) bytes += member->rail.in_flight_bytes();
  return bytes;
}

bool RailSet::fill_windows() const {
  for (std::size_t index = 0; index < size(); ++index) {
    if ((in_use_ >> index & 1) != 0 && !(*this)[index].fills_window()) return false;
  }
  return true;
}

bool RailSet::host_has_room() const {
  for (std::size_t index = 0; index < size(); ++index) {
    if ((in_use_ >> index & 1) != 0 && (*this)[index].host().has_room()) return true;
  }
  return false;
}

}  // namespace spindrift::transport
