#include "transport/unacknowledged.h"

#include <utility>

namespace spindrift::transport {

Unacknowledged::~Unacknowledged() {
  for (std::size_t index = 0; index < slots_.size(); ++index) {
    if (slots_[index] != nullptr) slots_[index]->body.loan = nullptr;  // its lender may be gone
  }
  clear();
}

SentPacket& Unacknowledged::add(const Body& body, std::size_t count) {
  SentPacket& train = resources_.packets.create();
  train.body = body;
  train.count = static_cast<std::uint8_t>(count);
  train.sequence = end_;
  end_ += train.count;
  for (std::size_t left = count; left > 0; --left) slots_.push_back(&train);
  return train;
}

SentPacket& Unacknowledged::split(SentPacket& train, std::size_t count) {
  SentPacket& front = resources_.packets.create();
  static_cast<SentPacketState&>(front) = train;
  front.count = static_cast<std::uint8_t>(count);
  train.count -= front.count;
  train.sequence += front.count;
  train.order += count;
  train.body = train.body.after(count);
  if (train.linked()) IntrusiveList<SentPacket>::insert_before(train, front);
  point(front, &front);
  if (front.body.loan != nullptr) ++front.body.loan->open_fragments;
  if (front.body.copy != nullptr) ++resources_.copied_fragments;
  if (front.block != nullptr) front.block->add_packets(1);
  return front;
}

void Unacknowledged::point(const SentPacket& train, SentPacket* to) {
  const std::uint32_t first = train.sequence - begin();
  for (std::size_t index = first; index < first + train.count; ++index) slots_[index] = to;
}

void Unacknowledged::use_copy(SentPacket& train, const std::byte* copy, std::size_t stride_bytes) {
  train.body.copy = copy;
  train.body.stride_bytes = static_cast<std::uint16_t>(stride_bytes);
  ++resources_.copied_fragments;
  close_fragment(*std::exchange(train.body.loan, nullptr));
}

void Unacknowledged::remove(SentPacket& train) {
  point(train, nullptr);
  if (train.body.parcel != nullptr) resources_.parcels.destroy(*train.body.parcel);
  if (train.body.loan != nullptr) close_fragment(*train.body.loan);
  if (train.body.copy != nullptr) --resources_.copied_fragments;
  if (train.block != nullptr) train.block->remove_packet(train.host_may_hold_it);
  resources_.packets.destroy(train);
}

void Unacknowledged::close_fragment(link::Loan& loan) {
  if (--loan.open_fragments == 0) resources_.finished_loans.push_back(&loan);
}

bool Unacknowledged::advance() {
  const std::size_t before = slots_.size();
  while (!slots_.empty() && slots_.front() == nullptr) slots_.pop_front();
  return slots_.size() < before;
}

void Unacknowledged::clear() {
  for (advance(); !slots_.empty(); advance()) remove(*slots_.front());
}

}  // namespace spindrift::transport
