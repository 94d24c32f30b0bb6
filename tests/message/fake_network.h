#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "base/random.h"
#include "link/carrier.h"
#include "wire/record.h"

namespace spindrift::test {

struct NetworkOptions {
  std::uint64_t seed = 1;
  bool reorder = true;
  std::uint32_t max_fragment_bytes = 9000;
  double lost_read_chance = 0.1;  // that a lent fragment cannot be read, and comes again
};

// Carriers between sinks, whose peer ids are their order of joining. Nothing moves until step() or settle(),
// which take every liberty that link/carrier.h allows, as the seed decides.
class FakeNetwork {
 public:
  // A fragment on its way, or a loan on its way back.
  struct Event {
    link::PeerId from = 0;
    link::PeerId to = 0;
    std::vector<std::byte> header;
    std::uint64_t offset = 0;
    std::uint64_t bytes = 0;
    std::vector<std::byte> copy;
    link::Loan* loan = nullptr;  // read only on delivery
    bool returns_loan = false;

    wire::RecordType type() const {
      return returns_loan ? wire::RecordType::kNone : wire::record_type(header);
    }
  };
  using Filter = std::function<bool(const Event&)>;

  class Port final : public link::Carrier, public link::Router {
   public:
    Port(FakeNetwork& network, link::PeerId id) : network_(network), id_(id) {}

    void send(link::PeerId peer, ByteView header, const link::Payload& payload) override;
    void lend(link::PeerId peer, link::Loan& loan) override;
    void moved(link::PeerId /*peer*/, link::Loan& /*loan*/) override { ++moved_loans; }
    bool has_room(link::PeerId /*peer*/) const override { return room; }
    std::uint64_t round_trip_room_bytes(link::PeerId /*peer*/) const override { return round_trip_bytes; }
    link::Carrier& carrier_for(link::PeerId /*peer*/) override { return *this; }
    link::PeerId id() const { return id_; }

    link::Sink* sink = nullptr;
    bool room = true;
    std::uint64_t round_trip_bytes = 0;
    std::size_t moved_loans = 0;
    std::vector<link::PeerId> failed_peers;

   private:
    FakeNetwork& network_;
    link::PeerId id_;
  };

  explicit FakeNetwork(const NetworkOptions& options = {}) : options_(options), random_(options.seed) {}

  Port& join();

  // False when nothing is on its way.
  bool step();
  // Until nothing is on its way. What `delay` picks stays behind for a later call.
  void settle(const Filter& delay = nullptr);

  // Tells `observer` that `peer` failed, and drops all that is between the two.
  void fail(link::PeerId observer, link::PeerId peer, link::PeerFailure failure);

  const std::deque<Event>& pending() const { return events_; }

 private:
  void cut(const Event& record, const link::Payload& payload);
  Event take();
  void deliver(const Event& event);

  NetworkOptions options_;
  Random random_;
  std::vector<std::unique_ptr<Port>> ports_;
  std::deque<Event> events_;
};

}  // namespace spindrift::test
