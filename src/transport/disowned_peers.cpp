#include "transport/disowned_peers.h"

#include <algorithm>

#include "wire/address_format.h"

namespace spindrift::transport {
namespace {

constexpr std::size_t kMostEntries = 1024;
// They start at a sixteenth of the timeout and grow by as much each, so they last for some 47 timeouts.
constexpr int kReminders = 64;
constexpr Nanos kReminderDivisor = 16;

}  // namespace

void DisownedPeers::add(const Peer& peer, const Address& address, bool dropped_data, Nanos now) {
  if (entries_.size() == kMostEntries) {
    // One that is still being reminded may wait for that, so it goes last.
    const auto silent = std::ranges::find(entries_, kNever, &Entry::due_at);
    entries_.erase(silent != entries_.end() ? silent : entries_.begin());
  }
  Entry& entry = entries_.emplace_back(Entry{peer, address, dropped_data});
  entry.peer.host = nullptr;
  entry.peer.active = nullptr;
  if (!dropped_data) return;
  entry.interval_ns = std::min(config_.peer_timeout_ns, 3600 * kSecond) / kReminderDivisor + 1;
  entry.due_at = now;
  due_at_ = std::min(due_at_, now);
}

bool DisownedPeers::has_unpaired(const Address& address) const {
  return std::ranges::any_of(entries_, [&](const Entry& entry) {
    return entry.peer.its_pairing == 0 && entry.peer.incarnation == address.incarnation;
  });
}

void DisownedPeers::answer(const wire::Packet& packet, const Address& own, Ring<Notice>& notices) {
  const wire::Header& header = packet.header;
  const auto hello = ByteReader(packet.hello).read<wire::Hello>();
  const std::uint64_t incarnation =
      header.has(wire::kHasHello) ? wire::decode_address(hello.address).value_or(Address{}).incarnation : 0;
  const auto entry = std::ranges::find_if(entries_, [&](const Entry& candidate) {
    return candidate.peer.its_pairing == 0 ? candidate.peer.incarnation == incarnation
                                           : candidate.peer.its_pairing == header.pairing;
  });
  if (entry == entries_.end()) return;
  if (header.has(wire::kChallenge)) {
    // A reset that did not meet the challenge would draw another, without end.
    if (hello.your_pairing != entry->peer.our_pairing || hello.forgotten <= entry->peer.its_forgotten) return;
    entry->peer.its_forgotten = hello.forgotten;
  }
  const bool parts = header.has(wire::kReset) || header.has(wire::kClosing);
  if (parts) entry->due_at = kNever;  // it knows
  if (header.rail >= entry->address.locators.size() || (parts && header.has(wire::kPong))) return;
  tell(*entry, header.rail, own, notices);
  if (parts) notices.back().flags |= wire::kPong;  // or it would go on repeating itself
}

void DisownedPeers::handle_timeout(Nanos now, const Address& own, Ring<Notice>& notices) {
  due_at_ = kNever;
  for (Entry& entry : entries_) {
    if (entry.due_at <= now) {
      for (std::size_t rail = 0; rail < entry.address.locators.size(); ++rail)
        tell(entry, rail, own, notices);
      entry.due_at = ++entry.reminders < kReminders ? now + entry.interval_ns : kNever;
      entry.interval_ns += entry.interval_ns / kReminderDivisor;
    }
    due_at_ = std::min(due_at_, entry.due_at);
  }
}

void DisownedPeers::tell(Entry& entry, std::size_t rail, const Address& own, Ring<Notice>& notices) {
  notices.push_back({entry.peer, plan_route(config_, own, entry.address, rail),
                     static_cast<std::uint16_t>(wire::kReset | (entry.dropped_data ? wire::kBacklog : 0))});
  ++entry.peer.next_nonce;
}

}  // namespace spindrift::transport
