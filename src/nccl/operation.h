#pragma once

#include <rdma/fabric.h>

#include <cstdint>
#include <functional>

#include "base/intrusive_list.h"
#include "nccl/registered_pool.h"

namespace spindrift::nccl {

class Connection;
struct Request;

// The kinds of message that arrive unannounced, each into buffers of its own.
enum class InboxKind : std::uint8_t { kNotices, kControl, kEager, kNone };

struct InBacklog;

// What a post to libfabric does.
struct Work {
  enum class Verb : std::uint8_t { kSend, kTaggedSend, kWrite, kReceive, kTaggedReceive };

  Verb verb;
  std::uint8_t rail = 0;
  RegisteredBuffer buffer;
  bool borrowed = false;  // the buffer is the application's; otherwise the operation owns it
  std::uint64_t tag = 0;  // for a write, its completion data, unless 0
  ReceiveOffer::Target target{};
  fi_addr_t peer = FI_ADDR_UNSPEC;

  Request* request = nullptr;
  std::uint8_t part = 0;
  InboxKind inbox = InboxKind::kNone;

  bool is_receive() const { return verb == Verb::kReceive || verb == Verb::kTaggedReceive; }
};

// Work from its post to its completion, which may come after its connection has closed.
struct Operation : fi_context2, ListHook<>, ListHook<InBacklog>, Work {
  explicit Operation(const Work& work) : fi_context2{}, Work(work) {}

  Connection* connection = nullptr;
};

template <typename Item, typename Property>
bool any_of(const IntrusiveList<Item>& items, Property property) {
  for (const Item* item = items.front(); item != nullptr; item = items.next(*item)) {
    if (std::invoke(property, *item)) return true;
  }
  return false;
}

}  // namespace spindrift::nccl
