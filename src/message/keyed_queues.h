#pragma once

#include <tsl/robin_map.h>

#include <cstddef>
#include <cstdint>

#include "base/intrusive_list.h"
#include "base/pool.h"
#include "base/random.h"
#include "link/peer_directory.h"

namespace spindrift::message {

// std::hash leaves integers as they are, and tags often differ only in their high bits.
struct MixingHash {
  std::size_t operator()(std::uint64_t key) const { return Random(key).next(); }
};

// One key for a peer and a number that it chose.
constexpr std::uint64_t peer_key(link::PeerId peer, std::uint32_t number) {
  return std::uint64_t{peer} << 32 | number;
}

// A first-in, first-out queue for each key. It owns no item.
template <typename T, typename Tag = void, typename Key = std::uint64_t, typename Hash = MixingHash>
class KeyedQueues {
  using Queue = IntrusiveList<T, Tag>;

 public:
  void push_back(const Key& key, T& item) {
    auto entry = queues_.try_emplace(key, nullptr).first;
    if (entry->second == nullptr) entry.value() = &pool_.create();
    entry->second->push_back(item);
  }

  T* front(const Key& key) const {
    const auto entry = queues_.find(key);
    return entry == queues_.end() ? nullptr : entry->second->front();
  }

  void remove(const Key& key, T& item) {
    Queue::remove(item);
    Queue& queue = *queues_.find(key)->second;
    if (!queue.empty()) return;
    pool_.destroy(queue);
    queues_.erase(key);  // erasing by iterator would search a sparse table for the next entry
  }

  T* pop_front(const Key& key) {
    T* first = front(key);
    if (first != nullptr) remove(key, *first);
    return first;
  }

 private:
  Pool<Queue> pool_;
  tsl::robin_map<Key, Queue*, Hash> queues_;
};

}  // namespace spindrift::message
