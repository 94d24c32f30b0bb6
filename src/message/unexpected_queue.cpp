#include "message/unexpected_queue.h"

#include <algorithm>
#include <utility>

namespace spindrift::message {
namespace {

// Each shape costs every waiting message a listing. The two that ignore no bit are indexed regardless.
constexpr std::size_t kMaxIndexedShapes = 6;

}  // namespace

void UnexpectedQueue::add(UnexpectedEntry& entry) {
  entries_.push_back(entry);
  for (const Shape& shape : shapes_) list(entry, shape);
}

[[gnu::noinline]] void UnexpectedQueue::remove(UnexpectedEntry& entry) {
  entry.unlink();
  while (entry.listings != nullptr) {
    Listing& listing = *std::exchange(entry.listings, entry.listings->next);
    index_.remove(listing.selector, listing);
    listings_.destroy(listing);
  }
  if (entries_.empty()) shapes_.clear();
}

[[gnu::noinline]] UnexpectedEntry* UnexpectedQueue::search(const Selector& selector) {
  std::size_t passed = 0;
  for (UnexpectedEntry* entry = entries_.front(); entry != nullptr; entry = entries_.next(*entry)) {
    if (selector.takes(entry->peer, entry->envelope.tag)) return entry;
    if (passed++ == kListSearchLimit && index_for(selector.shape())) {
      const Listing* listing = index_.front(selector);
      return listing == nullptr ? nullptr : listing->entry;
    }
  }
  return nullptr;
}

bool UnexpectedQueue::index_for(const Shape& shape) {
  if (std::find(shapes_.begin(), shapes_.end(), shape) != shapes_.end()) return true;
  if (shape.ignore != 0 && shapes_.size() >= kMaxIndexedShapes) return false;
  shapes_.push_back(shape);
  for (UnexpectedEntry* entry = entries_.front(); entry != nullptr; entry = entries_.next(*entry)) {
    list(*entry, shape);
  }
  return true;
}

void UnexpectedQueue::list(UnexpectedEntry& entry, const Shape& shape) {
  Listing& listing = listings_.create();
  listing.selector = Selector::of(shape, entry.peer, entry.envelope.tag);
  listing.entry = &entry;
  listing.next = std::exchange(entry.listings, &listing);
  index_.push_back(listing.selector, listing);
}

}  // namespace spindrift::message
