#include "sim/event_queue.h"

#include <bit>

namespace spindrift::sim {

void EventQueue::schedule(Nanos at, EventHandler& handler, std::uint64_t argument) {
  at = std::max(at, now_);
  if (at - now_ >= static_cast<Nanos>(kSlots)) {
    distant_.push({at, distant_order_++, {&handler, argument}});
    return;
  }
  const std::size_t index = at % kSlots;
  Slot& slot = slots_[index];
  if (slot.last == nullptr) {
    slot.first = slot.last = &chunks_.create();
    occupied_[index / 64] |= std::uint64_t{1} << index % 64;
    occupied_words_ |= std::uint64_t{1} << index / 64;
  } else if (slot.last->count == slot.last->events.size()) {
    slot.last = slot.last->next = &chunks_.create();
  }
  slot.last->events[slot.last->count++] = {&handler, argument};
}

Nanos EventQueue::next_in_wheel() const {
  if (occupied_words_ == 0) return kNever;
  const std::size_t index = now_ % kSlots;
  if (const std::uint64_t rest = occupied_[index / 64] >> index % 64) return now_ + std::countr_zero(rest);
  const int after = static_cast<int>(index / 64) + 1;
  const std::size_t word = (after + std::countr_zero(std::rotr(occupied_words_, after))) % 64;
  return now_ + static_cast<Nanos>((64 * word + std::countr_zero(occupied_[word]) - index) % kSlots);
}

bool EventQueue::advance(Nanos limit) {
  const Nanos next = std::min(next_in_wheel(), distant_.empty() ? kNever : distant_.top().at);
  if (next == kNever || next > limit) return false;
  now_ = next;
  while (!distant_.empty() && distant_.top().at == now_) {
    const Event event = distant_.top().event;
    distant_.pop();
    event.handler->handle(event.argument);
  }
  run_slot(now_ % kSlots);
  return true;
}

// Handlers may add to the slot while it runs.
void EventQueue::run_slot(std::size_t index) {
  constexpr std::size_t kFewEvents = 4;
  const Slot& soon = slots_[(index + 2) % kSlots];
  for (std::size_t line = 0; soon.first != nullptr && line < sizeof(Chunk); line += 64)
    __builtin_prefetch(reinterpret_cast<const char*>(soon.first) + line);

  for (Chunk* chunk = slots_[index].first; chunk != nullptr;) {
    for (int stage = 0; chunk->count > kFewEvents && stage < EventHandler::kFetchStages; ++stage) {
      for (const Event& event : std::span(chunk->events).first(chunk->count))
        event.handler->fetch(event.argument, stage);
    }
    for (std::size_t event = 0; event < chunk->count; ++event)
      chunk->events[event].handler->handle(chunk->events[event].argument);
    chunks_.destroy(*std::exchange(chunk, chunk->next));
  }
  slots_[index] = {};
  occupied_[index / 64] &= ~(std::uint64_t{1} << index % 64);
  if (occupied_[index / 64] == 0) occupied_words_ &= ~(std::uint64_t{1} << index / 64);
}

}  // namespace spindrift::sim
