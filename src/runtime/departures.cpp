#include "runtime/departures.h"

#include <algorithm>
#include <utility>

namespace spindrift::runtime {

bool Departures::awaits_death_of(link::PeerId peer) {
  if (removed_.contains(peer) && layers_.is_listed(peer)) removed_.erase(peer);
  return removed_.contains(peer);
}

void Departures::review(Nanos now) {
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
    if (layers_.forget(peer)) {
      removed_.erase(peer);
    } else {
      held_.insert(peer);
    }
  }
}

}  // namespace spindrift::runtime
