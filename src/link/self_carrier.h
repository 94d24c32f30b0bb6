#pragma once

#include <vector>

#include "link/carrier.h"

namespace spindrift::link {

// Carries an endpoint's records to itself, in order, at the next poll.
class SelfCarrier final : public Carrier {
 public:
  explicit SelfCarrier(Sink& sink) : sink_(sink) {}

  void send(PeerId peer, ByteView header, const Payload& payload) override;
  void lend(PeerId peer, Loan& loan) override;
  bool has_room(PeerId peer) const override;

  bool has_work() const { return !waiting_.records.empty(); }
  // Also delivers what the sink sends in reply.
  void poll();

  std::uint64_t bytes_delivered() const { return bytes_delivered_; }

 private:
  struct Record {
    Loan* loan = nullptr;  // else its header and payload are next in `copies`
    std::size_t header_bytes = 0;
    std::size_t payload_bytes = 0;
  };

  struct Batch {
    std::vector<Record> records;
    std::vector<std::byte> copies;
  };

  void deliver(ByteView header, std::uint64_t offset, ByteView payload);
  void deliver(Loan& loan);

  Sink& sink_;
  Batch waiting_;
  Batch delivering_;
  std::uint64_t bytes_delivered_ = 0;
};

}  // namespace spindrift::link
