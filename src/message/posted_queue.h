#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "base/intrusive_list.h"
#include "message/keyed_queues.h"
#include "message/selector.h"

namespace spindrift::message {

struct BySelector;

struct PostedEntry : ListHook<>, ListHook<BySelector> {
  Selector selector;
  std::uint64_t rank = 0;  // once indexed: lower for older entries
};

// Receives that wait for a message. New ones join a plain list, and move to the index only when a search has
// to pass many of them, so messages that come in the order of their receives never pay for hashing.
class PostedQueue {
 public:
  void add(PostedEntry& entry) { recent_.push_back(entry); }

  void remove(PostedEntry& entry) {
    List::remove(entry);
    if (IntrusiveList<PostedEntry, BySelector>::linked(entry)) unindex(entry);
  }

  // The oldest that takes the message.
  PostedEntry* find(link::PeerId sender, std::uint64_t tag) {
    if (!indexed_.empty()) [[unlikely]] {
      if (PostedEntry* found = find_indexed(sender, tag)) return found;
    }
    std::size_t passed = 0;
    for (PostedEntry* entry = recent_.front(); entry != nullptr; entry = recent_.next(*entry)) {
      if (entry->selector.takes(sender, tag)) return entry;
      if (++passed > kListSearchLimit) {
        index_recent();
        return find_indexed(sender, tag);
      }
    }
    return nullptr;
  }

  // Oldest first, until visit(entry) returns true. It may remove that entry.
  template <typename Visit>
  bool visit_until(Visit&& visit) {
    for (List* list : {&indexed_, &recent_}) {
      for (PostedEntry* entry = list->front(); entry != nullptr;) {
        if (visit(*std::exchange(entry, list->next(*entry)))) return true;
      }
    }
    return false;
  }

 private:
  using List = IntrusiveList<PostedEntry>;

  struct ShapeInUse {
    Shape shape;
    std::size_t entries = 0;
  };

  PostedEntry* find_indexed(link::PeerId sender, std::uint64_t tag) const;
  void index_recent();
  void unindex(PostedEntry& entry);
  ShapeInUse& use_of(const Shape& shape);

  List recent_;
  List indexed_;  // all older than the recent ones
  KeyedQueues<PostedEntry, BySelector, Selector, SelectorHash> index_;
  std::vector<ShapeInUse> shapes_;
  std::uint64_t next_rank_ = 0;
};

}  // namespace spindrift::message
