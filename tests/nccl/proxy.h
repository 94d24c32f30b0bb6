#pragma once

// What NCCL's proxy threads do with a plugin: set connections up without blocking, and move streams of steps
// through a ring of slots in each.

#include <functional>
#include <string>
#include <vector>

#include "nccl/net.h"

namespace spindrift::test {

// Ranks that share a folder leave each other small files there.
void publish(const std::string& path, ByteView bytes);
void await_file(const std::string& path, ByteSpan bytes);

// One end of a connection, and the registered slots that its messages pass through.
struct Pipe {
  static constexpr std::size_t kSlots = 8;

  bool sends;
  int device;
  std::string handle_path;  // the same at both ends
  std::size_t slot_bytes;
  int group = 1;  // messages in each step, with tags from 0

  void* connection = nullptr;
  void* registration = nullptr;
  std::vector<std::byte> memory;

  ByteSpan slot(std::size_t step, int tag) {
    return ByteSpan(memory).subspan((step % kSlots * group + tag) * slot_bytes, slot_bytes);
  }
};

void open_pipes(Net& net, std::vector<Pipe>& pipes);
void close_pipes(Net& net, std::vector<Pipe>& pipes);

struct Flow {
  Pipe* pipe;
  std::size_t steps;
  std::function<bool(std::size_t step)> is_ready;  // to be sent; if empty, always
  // A sender fills the slot and returns the message's size. A receiver is given the message.
  std::function<std::size_t(std::size_t step, int tag, ByteSpan bytes)> handle;
  // If set, the receiver reads its oldest slot while it waits, as under LL and LL128.
  std::function<void(std::size_t step, ByteView slot)> peek;
};

// Returns when all of them have ended. After so many idle rounds it naps, for ranks that outnumber the cores.
void run_flows(Net& net, const std::vector<Flow>& flows, int patient_rounds = 10);

}  // namespace spindrift::test
