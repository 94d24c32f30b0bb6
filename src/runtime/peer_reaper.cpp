#include "runtime/peer_reaper.h"

#include <algorithm>
#include <utility>

namespace spindrift::runtime {

bool PeerReaper::awaits_death_of(link::PeerId peer) {
  if (removed_.contains(peer) && layers_.is_listed(peer)) removed_.erase(peer);
  return removed_.contains(peer);
}

void PeerReaper::note_closing(link::PeerId peer, Nanos grace_ends_at) {
  grace_of_[peer] = graces_.insert(graces_.end(), {peer, grace_ends_at});
}

void PeerReaper::end_graces(Nanos now) {
  for (; deadline() <= now; graces_.pop_front()) {
    grace_of_.erase(graces_.front().peer);
    layers_.end_receives_from(graces_.front().peer);
  }
}

void PeerReaper::review(Nanos now) {
  constexpr Nanos kRetryIntervalNs = 100 * kMillisecond;
  std::vector<link::PeerId> peers = std::exchange(fresh_, {});
  if (now >= retry_at_) {
    peers.insert(peers.end(), held_.begin(), held_.end());
    retry_at_ = now + kRetryIntervalNs;
  }
  std::ranges::sort(peers);
  peers.erase(std::ranges::unique(peers).begin(), peers.end());
  for (const link::PeerId peer : peers) {
    held_.erase(peer);
    if (layers_.is_listed(peer) || layers_.may_be_alive(peer)) continue;
    if (!layers_.forget(peer)) {
      held_.insert(peer);
      continue;
    }
    removed_.erase(peer);
    if (const auto grace = grace_of_.find(peer); grace != grace_of_.end()) {
      graces_.erase(grace->second);
      grace_of_.erase(grace);
    }
  }
}

}  // namespace spindrift::runtime
