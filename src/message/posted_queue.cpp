#include "message/posted_queue.h"

#include <algorithm>

namespace spindrift::message {

[[gnu::noinline]] PostedEntry* PostedQueue::find_indexed(link::PeerId sender, std::uint64_t tag) const {
  if (PostedEntry* first = indexed_.front(); first->selector.takes(sender, tag)) return first;
  PostedEntry* oldest = nullptr;
  for (const ShapeInUse& use : shapes_) {
    PostedEntry* entry = index_.front(Selector::of(use.shape, sender, tag));
    if (entry != nullptr && (oldest == nullptr || entry->rank < oldest->rank)) oldest = entry;
  }
  return oldest;
}

[[gnu::noinline]] void PostedQueue::index_recent() {
  while (PostedEntry* entry = recent_.pop_front()) {
    entry->rank = next_rank_++;
    indexed_.push_back(*entry);
    index_.push_back(entry->selector, *entry);
    ++use_of(entry->selector.shape()).entries;
  }
}

[[gnu::noinline]] void PostedQueue::unindex(PostedEntry& entry) {
  index_.remove(entry.selector, entry);
  ShapeInUse& use = use_of(entry.selector.shape());
  if (--use.entries > 0) return;
  use = shapes_.back();
  shapes_.pop_back();
}

PostedQueue::ShapeInUse& PostedQueue::use_of(const Shape& shape) {
  const auto use =
      std::find_if(shapes_.begin(), shapes_.end(), [&](const ShapeInUse& one) { return one.shape == shape; });
  return use != shapes_.end() ? *use : shapes_.emplace_back(ShapeInUse{shape});
}

}  // namespace spindrift::message
