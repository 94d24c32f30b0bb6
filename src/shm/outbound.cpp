#include "shm/outbound.h"

#include <algorithm>
#include <cstring>
#include <new>
#include <utility>

#include "base/serial.h"
#include "shm/peer_memory.h"
#include "shm/uncached_copy.h"

namespace spindrift::shm {
namespace {

// The ring is first in, first out, so this bounds how long a small record waits behind large ones.
constexpr std::uint64_t kOfferWindowBytes = 16 * kMiB;
constexpr std::uint32_t kRoomForOffersBytes = 4 * kKiB;  // that a stream leaves, in case its reader stops

ByteView header_of(const link::Loan& loan) { return ByteView(loan.header).first(loan.header_bytes); }

}  // namespace

Outbound::Outbound(Context& context, link::PeerId peer, Channel channel)
    : context_(context),
      peer_(peer),
      channel_(std::move(channel)),
      ring_(channel_.segment(), context.ring_growth_left_bytes),
      may_offer_(context.config.single_copy) {}

Outbound::~Outbound() {
  if (copies_wait()) channel_.close(Life::kAbandoned);
}

void Outbound::send(ByteView header, const link::Payload& payload) {
  assert(header.size() <= link::kMaxHeaderBytes && payload.size() <= link::kMaxCopiedBytes);
  ++context_.counters.records_sent;
  context_.counters.bytes_sent += payload.size();
  if (!accepted_ && !check_acceptance()) unaccepted_.push_back(make_copy(header, payload, 0));

  std::uint64_t written_bytes = 0;
  if (copies_wait() || !write_range(header, payload, 0, written_bytes)) {
    copies_.push_back(
        make_copy(header, payload.slice(written_bytes, payload.size() - written_bytes), written_bytes));
    ++context_.counters.records_queued;
  }
  announce();
}

Outbound::Copy Outbound::make_copy(ByteView header, const link::Payload& rest, std::uint64_t offset) {
  Copy copy{.bytes = std::vector<std::byte>(header.size() + rest.size()),
            .header_bytes = header.size(),
            .offset = offset};
  std::ranges::copy(header, copy.bytes.begin());
  rest.copy_to(copy.bytes.data() + header.size());
  return copy;
}

bool Outbound::check_acceptance() {
  accepted_ = channel_.peer_accepted();
  if (accepted_) unaccepted_ = std::vector<Copy>();
  return accepted_;
}

void Outbound::lend(link::Loan& loan) {
  ++context_.counters.records_sent;
  context_.counters.bytes_sent += loan.payload.size();
  loan.cut_bytes = 0;
  loan.open_fragments = 0;
  if (!busy() && context_.config.clock != nullptr) polling_overlap_.resume(context_.config.clock());
  if (bulk_.empty()) stores_.pause();
  ++loans_out_;
  (loan.bulk ? bulk_ : urgent_).push_back(loan);
  const bool streams = !bulk_.empty() && polling_overlap_.holds();
  const Nanos began_at = streams ? context_.config.clock() : 0;
  write_waiting();
  announce();
  if (streams) polling_overlap_.excuse(context_.config.clock() - began_at);
}

void Outbound::moved(const link::Loan& loan) {
  for (std::size_t index = 0; index < in_flight_.size(); ++index) {
    const Piece& piece = in_flight_[index];
    if (piece.loan == &loan && piece.offer != nullptr) piece.offer->withdrawn.store(1);
  }
  full_fence();
}

bool Outbound::has_news() const {
  return progress().sequence != polled_sequence_ || (!unaccepted_.empty() && channel_.peer_accepted());
}

bool Outbound::poll() {
  const std::uint32_t first_sequence = ring_.next_sequence();
  if (!accepted_) check_acceptance();
  collect();
  const auto clock = context_.config.clock;
  const bool advanced = polled_sequence_ != collected_sequence_;
  if (clock != nullptr) polling_overlap_.begin_poll(clock(), advanced);
  polled_sequence_ = collected_sequence_;
  write_waiting();
  announce();
  if (clock != nullptr) polling_overlap_.end_poll(clock());
  return return_loans(delivered_, true) || ring_.next_sequence() != first_sequence;
}

void Outbound::step_away() {
  polling_overlap_.end();
  write_waiting();
  announce();
}

void Outbound::give_up() {
  collect();
  channel_.close(Life::kAbandoned);
  // The sink may lend again from its callback, so each round starts afresh.
  while (loans_out_ > 0) {
    in_flight_ = {};
    missed_ = {};
    IntrusiveList<link::Loan> lost;
    for (IntrusiveList<link::Loan>* loans : {&written_, &urgent_, &bulk_}) {
      while (link::Loan* loan = loans->pop_front()) lost.push_back(*loan);
    }
    return_loans(delivered_, true);
    return_loans(lost, false);
  }
}

void Outbound::divert(link::Carrier& other) {
  Counters& counters = context_.counters;
  for (Copy& copy : unaccepted_) {
    const iovec payload{copy.bytes.data() + copy.header_bytes, copy.bytes.size() - copy.header_bytes};
    other.send(peer_, ByteView(copy.bytes).first(copy.header_bytes), link::Payload({&payload, 1}));
    --counters.records_sent;
    counters.bytes_sent -= payload.iov_len;
  }
  for (IntrusiveList<link::Loan>* loans : {&written_, &urgent_, &bulk_}) {
    while (link::Loan* loan = loans->pop_front()) {
      other.lend(peer_, *loan);
      --counters.records_sent;
      counters.bytes_sent -= loan->payload.size();
    }
  }
}

bool Outbound::all_read() const {
  return ring_.next_sequence() == kFirstSequence || progress().sequence == ring_.next_sequence();
}

int Outbound::count_stalls() {
  const auto at = all_read() ? std::nullopt : std::optional(progress().sequence);
  stalls_ = at && at == stalled_at_ ? stalls_ + 1 : 0;
  stalled_at_ = at;
  return stalls_;
}

void Outbound::ping() {
  const Mark mark{.kind = Kind::kPing};
  if (reserve(mark)) ring_.publish(mark);
  announce();
}

bool Outbound::reserve(const Mark& mark) {
  if (ring_.fits(footprint(mark))) return true;
  collect();
  return ring_.make_room(footprint(mark));
}

bool Outbound::write_fragment(ByteView header, const link::Payload& payload, std::uint64_t offset,
                              bool uncached) {
  const Kind rest = uncached ? Kind::kUncached : Kind::kRest;
  const Mark mark{.payload_bytes = static_cast<std::uint16_t>(payload.size()),
                  .header_bytes = static_cast<std::uint8_t>(header.size()),
                  .kind = offset == 0 ? Kind::kStart : rest};
  if (!reserve(mark)) return false;
  ByteWriter record({ring_.head() + sizeof(Mark), footprint(mark) - sizeof(Mark)});
  if (mark.kind != Kind::kStart) record.write(offset);
  record.append(header);
  if (mark.kind == Kind::kUncached) {
    payload.for_each_piece(
        [&](ByteSpan piece) { write_uncached(record.reserve(piece.size()).data(), piece); });
  } else {
    payload.copy_to(record.reserve(payload.size()).data());
  }
  ring_.publish(mark);
  return true;
}

// Copies `payload`, which lies at `offset` in its record, from `written_bytes` on. True when all is written.
bool Outbound::write_range(ByteView header, const link::Payload& payload, std::uint64_t offset,
                           std::uint64_t& written_bytes) {
  do {
    const auto bytes = std::min<std::uint64_t>(payload.size() - written_bytes, ring_.max_payload_bytes());
    if (!write_fragment(header, payload.slice(written_bytes, bytes), offset + written_bytes)) return false;
    written_bytes += bytes;
  } while (written_bytes < payload.size());
  return true;
}

void Outbound::write_waiting() {
  while (!copies_.empty()) {
    if (!write_copy(copies_.front())) return;
    copies_.pop_front();
  }
  while (!urgent_.empty() && write_loan(*urgent_.front())) continue;
  while (!missed_.empty() && write_missed()) continue;
  while (urgent_.empty() && !bulk_.empty() && write_loan(*bulk_.front())) continue;
}

bool Outbound::write_copy(Copy& copy) {
  const iovec rest{copy.bytes.data() + copy.header_bytes, copy.bytes.size() - copy.header_bytes};
  return write_range(ByteView(copy.bytes).first(copy.header_bytes), link::Payload({&rest, 1}), copy.offset,
                     copy.written_bytes);
}

bool Outbound::write_missed() {
  const Piece piece = missed_.front();  // by value, since making room may add to the queue
  const link::Payload range = piece.loan->payload.slice(piece.offset, piece.bytes);
  if (!write_range(header_of(*piece.loan), range, piece.loan->offset + piece.offset, missed_written_bytes_))
    return false;
  missed_written_bytes_ = 0;
  missed_.pop_front();
  await({.loan = piece.loan});
  return true;
}

// True when all of the loan is in the ring.
bool Outbound::write_loan(link::Loan& loan) {
  const std::uint64_t bytes = loan.payload.size();
  if (may_offer_ && loan.bulk && polling_overlap_.holds() && ring_.is_roomy()) {
    if (!stream(loan)) return false;
  } else {
    if (loan.bulk) stores_.pause();
    while (may_offer_ && bytes >= kMinOfferBytes && loan.cut_bytes < bytes) {
      if (!offer_next(loan)) return false;
    }
  }
  if (loan.cut_bytes < bytes || bytes == 0) {
    if (!write_range(header_of(loan), loan.payload, loan.offset, loan.cut_bytes)) return false;
    ++loan.open_fragments;
    await({.loan = &loan});
  }
  loan.unlink();
  written_.push_back(loan);
  return true;
}

// True when only the last fragment is left.
bool Outbound::stream(link::Loan& loan) {
  const std::uint64_t from = loan.cut_bytes;
  const bool finished = stream_fragments(loan);
  if (kHasUncachedStores && loan.cut_bytes > from)
    stores_.advance(context_.config.clock(), loan.cut_bytes - from);
  return finished;
}

// It stops after a ring's worth, to let the caller poll.
bool Outbound::stream_fragments(link::Loan& loan) {
  for (const std::uint64_t until = loan.cut_bytes + kSegmentBytes; loan.cut_bytes < until;) {
    const std::uint32_t bytes = ring_.max_payload_bytes();
    if (!reserve({.payload_bytes = static_cast<std::uint16_t>(bytes + kRoomForOffersBytes)})) return false;
    if (loan.payload.size() - loan.cut_bytes <= bytes) return true;
    if (!write_fragment(header_of(loan), loan.payload.slice(loan.cut_bytes, bytes),
                        loan.offset + loan.cut_bytes, stores_.uncached()))
      return false;
    loan.cut_bytes += bytes;
  }
  return false;
}

bool Outbound::offer_next(link::Loan& loan) {
  const Mark mark{.header_bytes = loan.header_bytes, .kind = Kind::kOffer};
  if (offered_bytes_ >= kOfferWindowBytes || !reserve(mark)) return false;

  const auto bytes = std::min<std::uint64_t>(loan.payload.size() - loan.cut_bytes, kMaxOfferBytes);
  Offer::Extent extent{.offset = loan.offset + loan.cut_bytes};
  extent.iov_count = gather(loan.payload.slice(loan.cut_bytes, bytes), extent.iovs);
  auto* offer = new (ring_.head() + sizeof(Mark)) Offer{.extent = extent};
  std::ranges::copy(header_of(loan), reinterpret_cast<std::byte*>(offer + 1));
  ring_.publish(mark);

  await({.loan = &loan, .offset = loan.cut_bytes, .bytes = bytes, .offer = offer});
  ++loan.open_fragments;
  loan.cut_bytes += bytes;
  offered_bytes_ += bytes;
  return true;
}

// The piece is done once the reader has passed the record just written.
void Outbound::await(Piece piece) {
  piece.sequence = ring_.next_sequence() - 1;
  in_flight_.push_back(piece);
}

// Offers are settled before their part of the ring is reused, since the outcome is written there.
void Outbound::collect() {
  const Position progress = this->progress();
  if (progress.sequence == collected_sequence_) return;
  collected_sequence_ = progress.sequence;
  if (serial_distance(progress.sequence, ring_.next_sequence()) < 0) {
    ++context_.counters.malformed_records;
    return;
  }
  while (!in_flight_.empty() && serial_distance(in_flight_.front().sequence, progress.sequence) > 0) {
    settle(in_flight_.pop_front());
  }
  ring_.release_until(progress.offset);
}

void Outbound::settle(const Piece& piece) {
  if (piece.offer != nullptr) {
    offered_bytes_ -= piece.bytes;
    const Outcome outcome = piece.offer->outcome.load(std::memory_order_relaxed);
    if (outcome != Outcome::kTaken) {
      if (outcome == Outcome::kRefused) may_offer_ = false;
      missed_.push_back(piece);
      return;
    }
  }
  link::Loan& loan = *piece.loan;
  if (--loan.open_fragments > 0 || loan.cut_bytes < loan.payload.size()) return;
  loan.unlink();
  delivered_.push_back(loan);
}

void Outbound::announce() {
  if (announced_sequence_ == ring_.next_sequence()) return;
  announced_sequence_ = ring_.next_sequence();
  channel_.wake_peer(context_.counters);
}

bool Outbound::return_loans(IntrusiveList<link::Loan>& loans, bool delivered) {
  const bool any = !loans.empty();
  while (link::Loan* loan = loans.pop_front()) {
    --loans_out_;
    context_.sink.on_loan_returned(peer_, *loan, delivered);
  }
  return any;
}

}  // namespace spindrift::shm
