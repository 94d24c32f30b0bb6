#include "message/credit_ledger.h"

#include <algorithm>
#include <utility>

#include "base/serial.h"

namespace spindrift::message {
namespace {

// The budget has room for the base credit of so many senders, if that takes at most a third of it.
constexpr std::size_t kProvidedSenders = 4096;
// A sender that is never short only needs its top-ups to be rare.
constexpr std::size_t kCalmAllowanceBytes = 512 * kKiB;
constexpr std::size_t kCalmAllowanceMessages = 64;
// Two of the longest first parts in flight, and as much again while their top-up travels.
constexpr std::size_t kMaxAllowanceBytes = 4 * std::size_t{wire::credit_cost(wire::kMaxFirstPartBytes)};
// A peer is idle if it sends nothing while others run short once for each peer, and at least so often.
constexpr std::size_t kLeastShortagesPerSweep = 64;
// An application that polls for this long, and takes nothing that we hold, is waiting for something else.
constexpr Nanos kStalledNs = kMillisecond;
// What one poll of a waiting application adds to the budget.
constexpr std::int64_t kOverdraftBytes = kMiB;

std::int64_t limit_of(std::size_t budget_bytes) {
  const std::size_t bytes = std::min(budget_bytes, std::size_t{1} << 60);
  return static_cast<std::int64_t>(bytes - std::min(bytes / 3, kProvidedSenders * wire::kBaseCreditBytes));
}

}  // namespace

CreditLedger::CreditLedger(SharedState& shared)
    : shared_(shared),
      limit_bytes_(limit_of(shared.config.unexpected_bytes)),
      least_room_bytes_(limit_bytes_ / 16) {}

std::int64_t CreditLedger::room_bytes() const {
  return limit_bytes_ - held_bytes_ - promised_bytes_ -
         static_cast<std::int64_t>(shared_.completions.unread_bytes());
}

void CreditLedger::hold(std::size_t bytes) {
  held_bytes_ += static_cast<std::int64_t>(bytes);
  std::uint64_t& peak_bytes = shared_.statistics.unexpected_peak_bytes;
  peak_bytes = std::max(peak_bytes, static_cast<std::uint64_t>(held_bytes_));
}

void CreditLedger::release(std::size_t bytes) {
  held_bytes_ -= static_cast<std::int64_t>(bytes);
  assert(held_bytes_ >= 0);
  stalled_since_ = kNever;
  serve_starved();
}

bool CreditLedger::on_request(link::PeerId id, Peer& peer, const wire::CreditRequest& request) {
  CreditAccount& account = peer.account;
  const std::int64_t lacking_bytes = serial_distance(account.granted_, request.limit);
  if (lacking_bytes > wire::credit_cost(wire::kMaxFirstPartBytes)) return false;
  const bool starved = account.owed_bytes_ > 0;
  if (lacking_bytes > account.owed_bytes_) account.owed_bytes_ = static_cast<std::uint32_t>(lacking_bytes);
  if (starved) return true;
  resize_allowance(account, account.owed_bytes_, true);
  if (starved_.empty() && has_room()) {
    grant(id, peer, room_bytes());
  } else if (account.owed_bytes_ > 0) {
    if (starved_.empty()) stalled_since_ = kNever;
    starved_.push_back(id);
    ++shared_.statistics.credit_starvations;
    serve_starved();
  }
  return true;
}

bool CreditLedger::on_return(Peer& peer, const wire::CreditReturn& returned) {
  if (!charge(peer, returned.cost_bytes)) return false;
  CreditAccount& account = peer.account;
  set_allowance(account,
                std::clamp(account.unspent_bytes(), wire::kBaseCreditBytes, account.allowance_bytes_));
  serve_starved();
  return true;
}

void CreditLedger::on_application_poll(Nanos now) {
  const std::size_t unread_bytes = shared_.completions.unread_bytes();
  if (unread_bytes < std::exchange(unread_bytes_, unread_bytes)) stalled_since_ = kNever;
  serve_starved();
  stalled_since_ = std::min(stalled_since_, now);
  if (now - stalled_since_ < kStalledNs) return;
  for (std::int64_t left_bytes = kOverdraftBytes; left_bytes > 0 && !starved_.empty();) {
    const link::PeerId id = starved_.pop_front();
    left_bytes -= grant(id, shared_.peers[id], left_bytes);
  }
}

void CreditLedger::on_peer_failed(link::PeerId id, Peer& peer) {
  CreditAccount& account = peer.account;
  for (std::size_t left = account.owed_bytes_ > 0 ? starved_.size() : 0; left > 0; --left) {
    if (const link::PeerId other = starved_.pop_front(); other != id) starved_.push_back(other);
  }
  promised_bytes_ -= std::int64_t{account.unspent_bytes()} - wire::kBaseCreditBytes;
  set_allowance(account, wire::kBaseCreditBytes);
  account = {};
  serve_starved();
}

// Senders that have asked come first.
[[gnu::noinline]] void CreditLedger::top_up(link::PeerId id, Peer& peer, std::size_t cost_bytes,
                                            bool peer_was_short) {
  if (!starved_.empty() || !has_room()) return;
  resize_allowance(peer.account, cost_bytes, peer_was_short);
  grant(id, peer, room_bytes());
}

void CreditLedger::serve_starved() {
  while (!starved_.empty() && has_room()) {
    const link::PeerId id = starved_.pop_front();
    grant(id, shared_.peers[id], room_bytes() / static_cast<std::int64_t>(starved_.size() + 1));
  }
}

// A peer that is stopped gives nothing back, so allowances take at most half of the limit. They move toward
// equal shares of that.
void CreditLedger::resize_allowance(CreditAccount& account, std::size_t cost_bytes, bool peer_was_short) {
  const std::size_t bytes = account.allowance_bytes_;
  const auto pool_bytes = static_cast<std::size_t>(limit_bytes_ / 2);
  const std::size_t calm_bytes = std::max(kCalmAllowanceBytes, kCalmAllowanceMessages * cost_bytes);
  const std::size_t wanted_bytes = std::min(
      peer_was_short ? 8 * std::max(bytes, cost_bytes) : std::max(bytes, std::min(4 * bytes, calm_bytes)),
      kMaxAllowanceBytes);
  const std::size_t available_bytes = std::min(wire::kBaseCreditBytes + pool_bytes / (busy_peers_ + 1),
                                               bytes + (pool_bytes - extra_allowance_bytes_));
  set_allowance(account, static_cast<std::uint32_t>(std::min(wanted_bytes, available_bytes)));
  if (peer_was_short && available_bytes < wanted_bytes) sweep_for_idle_peer();
}

// Each shortage looks at one peer, so that senders which take turns all count as busy.
void CreditLedger::sweep_for_idle_peer() {
  swept_ = (swept_ + 1) % static_cast<link::PeerId>(std::max(shared_.peers.size(), kLeastShortagesPerSweep));
  if (swept_ >= shared_.peers.size()) return;
  CreditAccount& account = shared_.peers[swept_].account;
  const bool idle = std::exchange(account.charged_when_swept_, account.charged_) == account.charged_;
  if (!idle || account.allowance_bytes_ == wire::kBaseCreditBytes || account.owed_bytes_ > 0) return;
  shared_.peers.tell(swept_, wire::CreditRecall{});
  ++shared_.statistics.credit_recalls;
}

void CreditLedger::set_allowance(CreditAccount& account, std::uint32_t bytes) {
  assert(bytes >= wire::kBaseCreditBytes);
  if (account.allowance_bytes_ > wire::kBaseCreditBytes) --busy_peers_;
  if (bytes > wire::kBaseCreditBytes) ++busy_peers_;
  extra_allowance_bytes_ = extra_allowance_bytes_ + bytes - account.allowance_bytes_;
  account.allowance_bytes_ = bytes;
  assert(extra_allowance_bytes_ <= static_cast<std::size_t>(limit_bytes_ / 2));
}

// Gives what is owed, and as much of the allowance as there is room for. Returns how much that was.
std::int64_t CreditLedger::grant(link::PeerId id, Peer& peer, std::int64_t room_bytes) {
  CreditAccount& account = peer.account;
  const std::int64_t wanted_bytes = std::int64_t{account.allowance_bytes_} - account.unspent_bytes();
  const std::int64_t bytes =
      std::max<std::int64_t>(std::exchange(account.owed_bytes_, 0), std::min(wanted_bytes, room_bytes));
  if (bytes == 0) return 0;
  account.granted_ += static_cast<std::uint32_t>(bytes);
  promised_bytes_ += bytes;
  shared_.peers.tell(id, wire::Credit{.limit = account.granted_});
  ++shared_.statistics.credit_top_ups;
  return bytes;
}

}  // namespace spindrift::message
