#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/intrusive_list.h"
#include "base/ring.h"
#include "link/carrier.h"
#include "shm/channel.h"
#include "shm/context.h"
#include "shm/polling_overlap.h"
#include "shm/ring_writer.h"
#include "shm/store_choice.h"

namespace spindrift::shm {

// A loan of this size or more is offered for the reader to take. One copy overtakes two at about 32 KiB
// between cores that share a cache, and at about 8 KiB between others.
inline constexpr std::uint64_t kMinOfferBytes = 16 * kKiB;

// All that goes to one peer.
class Outbound : public ListHook<> {
 public:
  Outbound(Context& context, link::PeerId peer, Channel channel);
  ~Outbound();

  Channel& channel() { return channel_; }

  void send(ByteView header, const link::Payload& payload);
  void lend(link::Loan& loan);
  void moved(const link::Loan& loan);

  bool copies_wait() const { return !copies_.empty(); }

  // Whether all that send() copied would reach the reader if this process ended now.
  bool drained() const { return copies_.empty() && unaccepted_.empty(); }

  // Whether it needs polling.
  bool busy() const { return !drained() || loans_out_ > 0; }

  // Whether poll() would find something new.
  bool has_news() const;

  // Writes what waits and returns the loans that were delivered. True when it did either.
  bool poll();

  // The caller stops polling, so the reader should take for itself what it can.
  void step_away();

  // Withdraws all offers and returns every loan.
  void give_up();

  // The reader has declined the channel: gives every record and loan to another carrier.
  void divert(link::Carrier& other);

  // How many calls in a row, before this one, have found the reader at the same unread record.
  int count_stalls();
  bool all_read() const;
  // Gives the reader something to read.
  void ping();

 private:
  struct Copy {
    std::vector<std::byte> bytes;  // the header, then the rest of the payload
    std::size_t header_bytes = 0;
    std::uint64_t offset = 0;  // of that rest
    std::uint64_t written_bytes = 0;
  };

  // A range of a loan, counted in its open_fragments.
  struct Piece {
    link::Loan* loan = nullptr;
    std::uint64_t offset = 0;
    std::uint64_t bytes = 0;
    std::uint32_t sequence = 0;  // of its last record
    Offer* offer = nullptr;
  };

  static Copy make_copy(ByteView header, const link::Payload& rest, std::uint64_t offset);
  bool check_acceptance();
  Position progress() const { return channel_.segment().control().progress.load(std::memory_order_acquire); }
  bool reserve(const Mark& mark);
  bool write_fragment(ByteView header, const link::Payload& payload, std::uint64_t offset,
                      bool uncached = false);
  bool write_range(ByteView header, const link::Payload& payload, std::uint64_t offset,
                   std::uint64_t& written_bytes);
  void write_waiting();
  bool write_copy(Copy& copy);
  bool write_missed();
  bool write_loan(link::Loan& loan);
  bool stream(link::Loan& loan);
  bool stream_fragments(link::Loan& loan);
  bool offer_next(link::Loan& loan);
  void await(Piece piece);
  void collect();
  void settle(const Piece& piece);
  void announce();
  bool return_loans(IntrusiveList<link::Loan>& loans, bool delivered);

  Context& context_;
  link::PeerId peer_;
  Channel channel_;
  RingWriter ring_;
  std::uint32_t announced_sequence_ = kFirstSequence;
  std::uint32_t collected_sequence_ = 0;
  std::uint32_t polled_sequence_ = 0;  // the reader's progress that the last poll() acted on
  bool may_offer_;
  bool accepted_ = false;
  PollingOverlap polling_overlap_;
  StoreChoice stores_;
  std::size_t loans_out_ = 0;
  std::uint64_t offered_bytes_ = 0;
  std::uint64_t missed_written_bytes_ = 0;  // of the first missed piece

  std::optional<std::uint32_t> stalled_at_;  // the reader's progress
  int stalls_ = 0;

  Ring<Copy> copies_;
  std::vector<Copy> unaccepted_;  // all that was sent, until the reader accepts the channel
  Ring<Piece> missed_;            // offered in vain, to be copied
  Ring<Piece> in_flight_;         // in the ring, in its order

  // Each loan is in one of these.
  IntrusiveList<link::Loan> urgent_;
  IntrusiveList<link::Loan> bulk_;
  IntrusiveList<link::Loan> written_;
  IntrusiveList<link::Loan> delivered_;
};

}  // namespace spindrift::shm
