#pragma once

// What the message layer needs of whatever moves its bytes.
//
// A carrier moves records: a short header, opaque to it, and a payload of any length. It cuts the payload
// into fragments as it likes and repeats the header on each. Every payload byte is delivered exactly once
// unless the peer fails, in no particular order, within a record or between records. A record with no payload
// is one empty fragment; other fragments are never empty.
//
// send(), lend() and watch() never call back. The sink is called only while the carrier is polled, and may
// send and lend from there.

#include <array>
#include <cstdint>

#include "base/bytes.h"
#include "base/intrusive_list.h"
#include "link/payload.h"
#include "link/peer_directory.h"

namespace spindrift::link {

inline constexpr std::size_t kMaxHeaderBytes = 128;
inline constexpr std::size_t kMaxCopiedBytes = 64 * kKiB;
// A payload up to this size arrives in one fragment.
inline constexpr std::size_t kMaxUncutBytes = 256;

// A record that the carrier reads from the lender's memory, for resends too, until it returns the loan.
// The lender may repoint `payload` at equal bytes elsewhere meanwhile, and then calls Carrier::moved().
struct Loan : ListHook<> {
  std::array<std::byte, kMaxHeaderBytes> header;
  std::uint8_t header_bytes = 0;
  bool bulk = false;           // other records may overtake it in the queue
  bool may_be_copied = false;  // then it can come back at once, and counts as a record that send() has copied
  Payload payload;

  // A record may also be lent in pieces, each with its header. The peer cannot tell.
  bool is_piece = false;
  std::uint64_t offset = 0;  // of `payload`, within the record's

  bool is_whole(std::uint64_t fragment_bytes) const {
    return fragment_bytes == payload.size() && offset == 0;
  }

  // The carrier's own, with the list hook.
  std::uint64_t cut_bytes = 0;       // how much of the payload has been put into fragments
  std::uint32_t open_fragments = 0;  // sent and not yet acknowledged
};

// Bytes that only the carrier can fetch, or fetch well, such as those still in the lender's process.
class RemoteBytes {
 public:
  virtual bool read_into(const Payload& destination, std::uint64_t skipped_bytes) = 0;

 protected:
  ~RemoteBytes() = default;
};

// Valid only during the call that delivers it.
struct Fragment {
  ByteView header;
  std::uint64_t offset = 0;  // of its first byte, within the record's payload
  std::uint64_t bytes = 0;
  const std::byte* data = nullptr;
  RemoteBytes* remote = nullptr;  // instead of `data`; only in a record of more than kMaxUncutBytes

  // Fills `destination` from the fragment, after its first `skipped_bytes`. Sinks read it in no other way.
  // False when remote bytes were lost meanwhile, and `destination` may hold anything. The sink then counts
  // none of the fragment as arrived: all of it comes again, perhaps cut differently, unless the peer fails.
  bool copy_to(const Payload& destination, std::uint64_t skipped_bytes = 0) const {
    assert(skipped_bytes + destination.size() <= bytes);
    if (remote != nullptr) return remote->read_into(destination, skipped_bytes);
    destination.copy_from(data + skipped_bytes);
    return true;
  }
};

enum class PeerFailure : std::uint8_t {
  kTimedOut,  // it answered nothing for too long
  kClosed,    // it closed its endpoint, after delivering all that it had sent by copy
  kDied,      // its process ended
  kGaveUp,    // it took us for dead, and dropped what it still had for us
  kAborted,   // we gave it up, since bytes that it was promised could not be read
};

class Sink {
 public:
  // False when the record makes no sense; the carrier counts it.
  virtual bool on_fragment(PeerId peer, const Fragment& fragment) = 0;

  // `delivered`: the peer's sink has been given every fragment that the carrier has not copied.
  virtual void on_loan_returned(PeerId peer, Loan& loan, bool delivered) = 0;

  // Once for a peer, after its loans came back. From then on the sink sends it nothing.
  virtual void on_peer_failed(PeerId peer, PeerFailure failure) = 0;

  // Whether something cannot finish without the peer, so that its death has to be noticed. A carrier asks
  // now and then after traffic or watch(), until the answer is no.
  virtual bool waits_for(PeerId /*peer*/) { return false; }
  // Whether operations for the peer wait to be given to a carrier.
  virtual bool holds_for(PeerId /*peer*/) { return false; }

 protected:
  ~Sink() = default;
};

class Carrier {
 public:
  // Copies the record, of at most kMaxCopiedBytes. It never refuses, so that replies cannot deadlock.
  virtual void send(PeerId peer, ByteView header, const Payload& payload) = 0;

  virtual void lend(PeerId peer, Loan& loan) = 0;

  // After this the carrier no longer reads the memory that the loan's payload named before.
  virtual void moved(PeerId /*peer*/, Loan& /*loan*/) {}

  // The sink has begun to wait for a peer that it may never have exchanged a record with.
  virtual void watch(PeerId /*peer*/) {}

  // False while so many copies wait that new work should be held back. It clears by polling alone.
  virtual bool has_room(PeerId peer) const = 0;

  // Whether even a long copy would now cost less than waiting for a loan to come back.
  virtual bool prefers_copy(PeerId /*peer*/) const { return false; }

  // How much of a record could leave before the peer's answer to its first bytes can be here.
  virtual std::uint64_t round_trip_room_bytes(PeerId /*peer*/) const { return 0; }

 protected:
  ~Carrier() = default;
};

// A carrier to other endpoints, which come and go, as the owner of several such carriers needs it.
class RemoteCarrier : public Carrier {
 public:
  // Before the first send() or lend() to a peer. False when this carrier does not reach it.
  virtual bool connect(PeerId /*peer*/) { return true; }

  // From the first contact by either side, at least until the peer's failure has been reported.
  virtual bool has_met(PeerId peer) const = 0;

  // For a peer that is known by other means to have failed. Its loans come back, and the sink hears no more
  // of it. True if this carrier has seen it close in good order.
  virtual bool abandon(PeerId peer) = 0;
  // The same for one that we give up on. It is told so, should it be alive.
  virtual void disown(PeerId peer) = 0;

  // Frees all that is kept of a peer that has failed, so that its id can name another. Not from a callback.
  virtual void forget(PeerId peer) = 0;

  // Whether all that send() copied would reach its peers if this process ended now.
  virtual bool drained() const = 0;

 protected:
  ~RemoteCarrier() = default;
};

// Names a peer's carrier. It is asked once, when the message layer first needs to send to that peer.
class Router {
 public:
  virtual Carrier& carrier_for(PeerId peer) = 0;

 protected:
  ~Router() = default;
};

}  // namespace spindrift::link
