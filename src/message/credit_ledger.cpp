#include "message/credit_ledger.h"

#include <algorithm>
#include <utility>

namespace spindrift::message {
namespace {

constexpr std::uint32_t kMaxAllowanceBytes = 4 * kMiB;

}  // namespace

Buffer CreditLedger::store(std::size_t bytes) {
  stored_bytes_ += wire::credit_cost(bytes);
  std::uint64_t& peak_bytes = commons_.statistics.unexpected_peak_bytes;
  peak_bytes = std::max<std::uint64_t>(peak_bytes, stored_bytes_);
  return commons_.buffers.acquire(bytes);
}

void CreditLedger::release(Buffer& buffer) {
  stored_bytes_ -= wire::credit_cost(buffer.size());
  commons_.buffers.release(buffer);
  while (!starved_.empty() && stored_bytes_ <= half_budget_bytes()) {
    const link::PeerId id = starved_.pop_front();
    commons_.peers[id].starved = false;
    top_up(id);
  }
}

void CreditLedger::on_peer_failed(Peer& peer) {
  extra_allowance_bytes_ -= allowance_bytes(peer) - wire::kBaseCreditBytes;
  peer.allowance_doublings = 0;
  if (std::exchange(peer.busy, false)) --busy_peers_;
}

[[gnu::noinline]] void CreditLedger::top_up(link::PeerId id) {
  Peer& peer = commons_.peers[id];
  if (peer.starved || peer.failed()) return;
  if (stored_bytes_ > half_budget_bytes()) {
    peer.starved = true;
    starved_.push_back(id);
    ++commons_.statistics.credit_starvations;
    return;
  }
  resize_allowance(peer);
  if (unspent_bytes(peer) == allowance_bytes(peer)) return;
  peer.credit_granted = peer.credit_charged + allowance_bytes(peer);
  commons_.peers.tell(id, wire::Credit{.limit = peer.credit_granted});
  ++commons_.statistics.credit_top_ups;
}

// Moves the allowance one step toward an equal share, so that the first busy peers cannot keep it all.
void CreditLedger::resize_allowance(Peer& peer) {
  if (!std::exchange(peer.busy, true)) ++busy_peers_;
  const std::size_t share_bytes = wire::kBaseCreditBytes + half_budget_bytes() / busy_peers_;
  const std::size_t bytes = allowance_bytes(peer);
  if (bytes > share_bytes) {
    if (unspent_bytes(peer) > bytes / 2) return;  // credit cannot be taken back
    --peer.allowance_doublings;
    extra_allowance_bytes_ -= bytes / 2;
  } else if (2 * bytes <= std::min<std::size_t>(share_bytes, kMaxAllowanceBytes) &&
             extra_allowance_bytes_ + bytes <= half_budget_bytes()) {
    ++peer.allowance_doublings;
    extra_allowance_bytes_ += bytes;
  }
}

}  // namespace spindrift::message
