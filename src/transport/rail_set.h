#pragma once

#include <bit>
#include <cstdint>
#include <memory>
#include <vector>

#include "transport/rail.h"
#include "transport/signal_queue.h"

namespace spindrift::transport {

// The rails to one peer, one for each of its locators: which of them work, and which takes the next burst.
//
// A rail is down when it stays silent while another answers, so a peer that is merely stopped loses none.
// Until a ping shows otherwise, all but the first are down.
class RailSet {
 public:
  RailSet(SenderResources& resources, SignalQueue& signals, const Address& own, const Address& peer,
          RemoteHost& host);

  std::size_t size() const { return members_.size(); }
  Rail& operator[](std::size_t index) const { return members_[index]->rail; }
  std::uint8_t working() const { return working_; }
  std::size_t in_use() const { return std::popcount(in_use_); }
  Rail& first_in_use() const { return (*this)[std::countr_zero(in_use_)]; }
  // That rail, unless it is down.
  Rail& working_like(std::size_t index) const { return works(index) ? (*this)[index] : first_in_use(); }

  // The least loaded of those that may send; null when none may.
  Rail* choose(Nanos now, bool urgent) {
    if (size() > 1) return choose_among_several(now, urgent);
    return (*this)[0].may_send(now, urgent) ? &(*this)[0] : nullptr;
  }

  // The rail is due for a probe. If it is given up, its packets go to `lost`.
  void handle_silence(Rail& rail, Nanos now, IntrusiveList<SentPacket>& lost);
  void handle_pong(std::uint32_t index, Nanos now);
  // So many on each rail, on different paths.
  void ping_all(std::size_t pings);

  std::size_t in_flight_bytes() const;
  bool fill_windows() const;
  bool host_has_room() const;

 private:
  struct Member {
    Member(SenderResources& resources, const Route& route, HostRail& host) : rail(resources, route, host) {}

    Rail rail;
    Nanos ping_at = 0;  // while it is down
    Nanos ping_interval_ns = 0;
  };

  bool works(std::size_t index) const { return (working_ >> index & 1) != 0; }
  [[gnu::noinline]] Rail* choose_among_several(Nanos now, bool urgent);
  void ping_if_due(Member& member, Nanos now);
  void set_working(unsigned working);

  RemoteHost& host_;
  Counters& counters_;
  SignalQueue& signals_;
  std::vector<std::unique_ptr<Member>> members_;
  std::uint8_t primary_ = 0;  // those that are not on standby
  std::uint8_t working_ = 0;  // never empty
  std::uint8_t in_use_ = 0;
};

}  // namespace spindrift::transport
