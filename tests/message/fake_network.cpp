#include "message/fake_network.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <set>
#include <utility>

namespace spindrift::test {
namespace {

// A lender's memory, as a carrier between processes reads it.
class LentBytes final : public link::RemoteBytes {
 public:
  LentBytes(const link::Payload& source, bool readable) : source_(source), readable_(readable) {}

  bool read_into(const link::Payload& destination, std::uint64_t offset) override {
    EXPECT_FALSE(std::exchange(read_, true) && offset == 0) << "a fragment was read twice";
    destination.for_each_piece([&](ByteSpan piece) {
      if (readable_) {
        source_.slice(offset, piece.size()).copy_to(piece.data());
      } else {
        std::fill(piece.begin(), piece.end(), std::byte{0xbd});
      }
      offset += piece.size();
    });
    return readable_;
  }

  bool lost() const { return read_ && !readable_; }

 private:
  link::Payload source_;
  bool readable_;
  bool read_ = false;
};

}  // namespace

void FakeNetwork::Port::send(link::PeerId peer, ByteView header, const link::Payload& payload) {
  EXPECT_LE(payload.size(), link::kMaxCopiedBytes);
  network_.cut({.from = id_, .to = peer, .header = {header.begin(), header.end()}}, payload);
}

void FakeNetwork::Port::lend(link::PeerId peer, link::Loan& loan) {
  const ByteView header = ByteView(loan.header).first(loan.header_bytes);
  network_.cut({.from = id_, .to = peer, .header = {header.begin(), header.end()}, .loan = &loan},
               loan.payload);
}

FakeNetwork::Port& FakeNetwork::join() {
  return *ports_.emplace_back(std::make_unique<Port>(*this, static_cast<link::PeerId>(ports_.size())));
}

void FakeNetwork::cut(const Event& record, const link::Payload& payload) {
  EXPECT_LE(record.header.size(), link::kMaxHeaderBytes);
  EXPECT_EQ(std::ranges::count(ports_[record.from]->failed_peers, record.to), 0) << "sent to a failed peer";
  std::uint64_t done = 0;
  do {
    Event& fragment = events_.emplace_back(record);
    fragment.offset += done;
    fragment.bytes = payload.size() - done;
    if (payload.size() > link::kMaxUncutBytes) {
      fragment.bytes =
          std::min<std::uint64_t>(fragment.bytes, 1 + random_.below(options_.max_fragment_bytes));
    }
    if (record.loan != nullptr) {
      ++record.loan->open_fragments;
    } else {
      fragment.copy.resize(fragment.bytes);
      payload.slice(done, fragment.bytes).copy_to(fragment.copy.data());
    }
    done += fragment.bytes;
  } while (done < payload.size());
}

FakeNetwork::Event FakeNetwork::take() {
  if (options_.reorder) {
    std::swap(events_.front(), events_[random_.below(static_cast<std::uint32_t>(events_.size()))]);
  }
  Event event = std::move(events_.front());
  events_.pop_front();
  return event;
}

void FakeNetwork::deliver(const Event& event) {
  if (event.returns_loan) return ports_[event.from]->sink->on_loan_returned(event.to, *event.loan, true);
  link::Fragment fragment{event.header, event.offset, event.bytes, event.copy.data()};
  link::Sink& sink = *ports_[event.to]->sink;
  if (event.loan == nullptr) {
    EXPECT_TRUE(sink.on_fragment(event.from, fragment));
    return;
  }
  const link::Payload source = event.loan->payload.slice(event.offset, event.bytes);
  LentBytes lent(source, !random_.chance(options_.lost_read_chance));
  std::array<std::byte, link::kMaxUncutBytes> uncut;
  if (event.loan->payload.size() > uncut.size()) {
    fragment.remote = &lent;
  } else {
    source.copy_to(uncut.data());
    fragment.data = uncut.data();
  }
  EXPECT_TRUE(sink.on_fragment(event.from, fragment));
  if (lent.lost()) cut(event, source);
  if (--event.loan->open_fragments == 0) events_.emplace_back(event).returns_loan = true;
}

bool FakeNetwork::step() {
  if (events_.empty()) return false;
  deliver(take());
  return true;
}

void FakeNetwork::settle(const Filter& delay) {
  std::deque<Event> delayed;
  while (!events_.empty()) {
    Event event = take();
    if (delay && delay(event)) {
      delayed.push_back(std::move(event));
    } else {
      deliver(event);
    }
  }
  events_ = std::move(delayed);
}

void FakeNetwork::fail(link::PeerId observer, link::PeerId peer, link::PeerFailure failure) {
  std::set<link::Loan*> loans;
  std::erase_if(events_, [&](const Event& event) {
    const bool outgoing = event.from == observer && event.to == peer;
    if (outgoing && event.loan != nullptr) loans.insert(event.loan);
    return outgoing || (event.from == peer && event.to == observer);
  });
  Port& port = *ports_[observer];
  port.failed_peers.push_back(peer);
  for (link::Loan* loan : loans) port.sink->on_loan_returned(peer, *loan, false);
  port.sink->on_peer_failed(peer, failure);
}

}  // namespace spindrift::test
