#pragma once

#include <tsl/robin_map.h>

#include <array>
#include <cstdint>
#include <memory>
#include <optional>

#include "base/intrusive_list.h"
#include "base/pool.h"
#include "message/credit_ledger.h"
#include "message/keyed_queues.h"
#include "message/order.h"
#include "message/region_table.h"
#include "message/shared_state.h"
#include "wire/record_access.h"

namespace spindrift::message {

// Serves the peers' reads, writes and atomics.
class Target {
 public:
  enum class Progress : std::uint8_t { kRejected, kLacksBytes, kCarriedOut };

  Target(SharedState& shared, CreditLedger& credit, Order& order, RegionTable& regions);
  ~Target();

  // Whether the header's own values allow this fragment.
  static bool makes_sense(const wire::Access& access, const link::Fragment& fragment);

  // A fragment that makes sense, in its turn if it has a number.
  Progress on_access(link::PeerId id, const wire::Access& access, const link::Fragment& fragment);

  void on_loan_returned(link::Loan& loan, bool delivered);
  void on_peer_failed(link::PeerId id);

 private:
  // The memory that an access names. Only the verdict is set unless every range is allowed.
  struct Resolved {
    wire::Verdict verdict = wire::Verdict::kDone;
    std::array<Region*, wire::kMaxRanges> regions;  // as many as there are ranges
    std::array<link::Payload, wire::kMaxRanges> memory;

    staging::Stage* stage(std::size_t range) const {
      return memory[range].empty() ? nullptr : regions[range]->stage;
    }
  };

  // A write or an atomic that comes, or may have to come again, in several fragments.
  struct Arriving : ListHook<> {
    struct WriteLease final : Lease {
      void revoke(const Remains& remains) override;
      Resolved* resolved = nullptr;
    };

    link::PeerId peer = link::kSelf;
    wire::Access access;
    std::uint64_t missing_bytes = 0;
    Buffer arguments;   // of an atomic
    Resolved resolved;  // of a write
    std::array<WriteLease, wire::kMaxRanges> leases;
  };

  // A read that is answered straight from the regions, with a loan for each range.
  struct LongRead : ListHook<> {
    struct Part final : StagedLoan, Lease {
      void revoke(const Remains& remains) override;
      LongRead* read = nullptr;
      Remains snapshot;  // of a region that was removed meanwhile
      iovec snapshot_iov{};
    };

    link::PeerId peer = link::kSelf;
    DeviceLender* lender = nullptr;
    wire::Access access;
    std::size_t open_loans = 0;
    bool delivered = true;
    std::array<Part, wire::kMaxRanges> parts;
  };

  Resolved resolve(const wire::Access& access);
  Arriving& begin_arriving(link::PeerId id, const wire::Access& access);
  Progress gather(Arriving& arriving, const wire::Access& access, const link::Fragment& fragment);
  void destroy(Arriving& arriving);

  void end_write(link::PeerId id, const wire::Access& access, const Resolved& resolved);
  void serve_short_read(link::PeerId id, const wire::Access& access, const Resolved& resolved);
  void serve_read(link::PeerId id, const wire::Access& access);
  void serve_atomic(link::PeerId id, const wire::Access& access, const std::byte* arguments);
  void answer(link::PeerId id, const wire::Access& access, wire::Verdict verdict);
  void announce(const Outcome& outcome);
  void report(const Completion& completion);

  SharedState& shared_;
  CreditLedger& credit_;
  Order& order_;
  RegionTable& regions_;
  Pool<Arriving> arriving_pool_;
  Pool<LongRead> read_pool_;
  IntrusiveList<Arriving> arriving_;
  tsl::robin_map<std::uint64_t, Arriving*, MixingHash> arriving_by_id_;
  IntrusiveList<LongRead> reads_;
  std::size_t landing_writes_ = 0;
};

}  // namespace spindrift::message
