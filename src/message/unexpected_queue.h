#pragma once

#include <vector>

#include "base/intrusive_list.h"
#include "base/pool.h"
#include "message/keyed_queues.h"
#include "message/selector.h"
#include "wire/record_envelope.h"

namespace spindrift::message {

struct UnexpectedEntry : ListHook<> {
  // Its place in the index for one shape.
  struct Listing : ListHook<> {
    Selector selector;
    UnexpectedEntry* entry = nullptr;
    Listing* next = nullptr;
  };

  link::PeerId peer = link::kSelf;
  wire::Envelope envelope;
  Listing* listings = nullptr;
};

// Messages that wait for a receive. It is a plain list until a search has to pass many of them; from then
// until it is empty again, it is also indexed for searches of that shape.
class UnexpectedQueue {
 public:
  void add(UnexpectedEntry& entry);
  void remove(UnexpectedEntry& entry);

  // The oldest that the selector takes.
  UnexpectedEntry* find(const Selector& selector) { return entries_.empty() ? nullptr : search(selector); }

 private:
  using Listing = UnexpectedEntry::Listing;

  UnexpectedEntry* search(const Selector& selector);
  bool index_for(const Shape& shape);
  void list(UnexpectedEntry& entry, const Shape& shape);

  IntrusiveList<UnexpectedEntry> entries_;
  std::vector<Shape> shapes_;
  Pool<Listing> listings_;
  KeyedQueues<Listing, void, Selector, SelectorHash> index_;
};

}  // namespace spindrift::message
