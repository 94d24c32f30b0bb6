#include "link/self_carrier.h"

namespace spindrift::link {

void SelfCarrier::send(PeerId /*peer*/, ByteView header, const Payload& payload) {
  std::vector<std::byte>& copies = waiting_.copies;
  copies.insert(copies.end(), header.begin(), header.end());
  payload.for_each_piece([&](ByteView piece) { copies.insert(copies.end(), piece.begin(), piece.end()); });
  waiting_.records.push_back({.header_bytes = header.size(), .payload_bytes = payload.size()});
}

void SelfCarrier::lend(PeerId /*peer*/, Loan& loan) { waiting_.records.push_back({.loan = &loan}); }

bool SelfCarrier::has_room(PeerId /*peer*/) const { return waiting_.copies.size() < kMiB; }

void SelfCarrier::poll() {
  while (has_work()) {
    std::swap(waiting_, delivering_);
    ByteReader copies(delivering_.copies);
    for (const Record& record : delivering_.records) {
      if (record.loan != nullptr) {
        deliver(*record.loan);
        continue;
      }
      const ByteView header = copies.take(record.header_bytes);
      deliver(header, 0, copies.take(record.payload_bytes));
    }
    delivering_.records.clear();
    delivering_.copies.clear();
  }
}

void SelfCarrier::deliver(ByteView header, std::uint64_t offset, ByteView payload) {
  bytes_delivered_ += payload.size();
  sink_.on_fragment(kSelf,
                    {.header = header, .offset = offset, .bytes = payload.size(), .data = payload.data()});
}

void SelfCarrier::deliver(Loan& loan) {
  const ByteView header = ByteView(loan.header).first(loan.header_bytes);
  if (loan.payload.size() <= kMaxUncutBytes) {
    std::array<std::byte, kMaxUncutBytes> gathered;
    loan.payload.copy_to(gathered.data());
    deliver(header, loan.offset, ByteView(gathered).first(loan.payload.size()));
  } else {
    std::uint64_t offset = loan.offset;
    loan.payload.for_each_piece([&](ByteView piece) {
      deliver(header, offset, piece);
      offset += piece.size();
    });
  }
  sink_.on_loan_returned(kSelf, loan, true);
}

}  // namespace spindrift::link
