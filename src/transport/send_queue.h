#pragma once

#include "base/pool.h"
#include "base/ring.h"
#include "link/carrier.h"
#include "transport/sent_packet.h"

namespace spindrift::transport {

// The records for one peer that are not yet in packets. Copies are packed as they come, loans are cut as they
// leave. Bulk loans wait in a lane of their own, so that they hold up no envelope or grant.
class SendQueue {
 public:
  enum class Lane : std::uint8_t { kOrdered, kBulk };

  explicit SendQueue(ParcelPool& parcels) : parcels_(parcels) {}
  SendQueue(const SendQueue&) = delete;
  SendQueue& operator=(const SendQueue&) = delete;
  ~SendQueue();

  // `room_bytes` is the most that a body may take.
  void add_copy(ByteView header, const link::Payload& payload, std::size_t room_bytes);
  void add_loan(link::Loan& loan);

  bool empty() const { return ordered_.empty() && bulk_.empty(); }
  bool empty(Lane lane) const { return lane == Lane::kBulk ? bulk_.empty() : ordered_.empty(); }
  bool has_loans() const { return loans_ > 0; }
  std::size_t copied_bytes() const { return copied_bytes_; }
  std::uint64_t bytes() const { return copied_bytes_ + lent_bytes_; }
  // Whether all of it is one short packet.
  bool is_small() const { return loans_ == 0 && copied_bytes_ <= link::kMaxUncutBytes; }

  // The lanes take turns when both have something.
  Lane next_lane();
  Body peek(Lane lane, std::size_t room_bytes) const;
  // How many like it follow each other, with itself.
  static std::size_t train_length(const Body& body);
  // Takes a train of what peek() returned.
  void pop(Lane lane, const Body& body, std::size_t count);

  // Empties the queue, one loan a call, and then returns null.
  link::Loan* abandon_next_loan();

 private:
  struct Item {
    Parcel* parcel = nullptr;
    link::Loan* loan = nullptr;
  };

  Parcel& parcel_with_room(std::size_t wanted_bytes, std::size_t room_bytes);
  void append(Parcel& parcel, ByteView header, const link::Payload& part, std::uint64_t offset, bool whole);

  ParcelPool& parcels_;
  Ring<Item> ordered_;
  Ring<Item> bulk_;
  std::size_t loans_ = 0;
  std::size_t copied_bytes_ = 0;
  std::uint64_t lent_bytes_ = 0;
  Lane last_lane_ = Lane::kBulk;
};

}  // namespace spindrift::transport
