#pragma once

#include <tsl/robin_map.h>

#include <memory>
#include <optional>

#include "base/intrusive_list.h"
#include "link/carrier.h"
#include "message/keyed_queues.h"
#include "message/peer_table.h"
#include "staging/stage.h"

namespace spindrift::message {

// A loan whose payload may be in device memory.
struct StagedLoan : link::Loan {
  staging::Stage* stage = nullptr;  // null for host memory
};

// Stands before the carriers, which see only host memory. It downloads a device's loan in pieces, lends each
// as soon as it is here, and gives the loan back when all have come back.
class DeviceLender {
 public:
  // `owner` is given the loans back.
  DeviceLender(PeerTable& peers, link::Sink& owner) : peers_(peers), owner_(owner) {}

  // At the end, while the loans still exist. None is given back.
  void abandon_all();

  // As a carrier's, for a loan of either kind.
  void lend(link::PeerId peer, StagedLoan& loan) {
    if (!needs_staging(loan)) [[likely]] {
      return peers_.carrier(peer).lend(peer, loan);
    }
    queue(peer, loan);
  }
  void moved(link::PeerId peer, StagedLoan& loan);

  void on_piece_returned(link::Loan& loan, bool delivered);
  // After the carrier has returned its pieces.
  void on_peer_failed(link::PeerId peer);
  bool holds_for(link::PeerId peer) const { return streams_.contains(peer); }

  bool downloads() const { return !downloading_.empty(); }
  // Returns a peer that was promised bytes which could not be read. It has to be given up.
  std::optional<link::PeerId> poll();

 private:
  struct Stream;

  struct Piece : link::Loan, ListHook<Stream>, ListHook<Piece> {
    Stream* stream = nullptr;
    StagedLoan* whole = nullptr;
    staging::Stage* stage = nullptr;
    std::optional<staging::Downloader::Buffer> buffer;
    std::unique_ptr<std::byte[]> spare;  // in its place
    iovec iov{};
  };

  // All that goes to one peer. It is in the list of the hungry while it has more to download and may do so.
  struct Stream : ListHook<> {
    link::PeerId peer = link::kSelf;
    IntrusiveList<link::Loan> ordered;  // these two are not yet downloaded to their end
    IntrusiveList<link::Loan> bulk;
    IntrusiveList<link::Loan> cut;
    IntrusiveList<Piece, Stream> pieces;  // which it owns
    std::size_t piece_count = 0;
    bool broken = false;  // the peer is about to fail
  };

  static bool needs_staging(const StagedLoan& loan) { return loan.stage != nullptr && !loan.payload.empty(); }
  void queue(link::PeerId peer, StagedLoan& loan);
  void feed(Stream& stream);
  void start_downloads();
  bool start_piece(Stream& stream);
  void destroy(Piece& piece);

  PeerTable& peers_;
  link::Sink& owner_;
  tsl::robin_map<link::PeerId, std::unique_ptr<Stream>, MixingHash> streams_;
  IntrusiveList<Stream> hungry_;
  IntrusiveList<Piece, Piece> downloading_;
  std::size_t downloads_ = 0;
};

}  // namespace spindrift::message
