#pragma once

#include <cstdint>
#include <vector>

#include "sim/flows.h"

namespace spindrift::sim {

using Sequence = std::uint32_t;

// The flows of one connection, one after the other, as numbered packets.
class Stream {
 public:
  Stream(Flows& flows, std::uint32_t payload_bytes) : flows_(flows), payload_bytes_(payload_bytes) {}

  // The whole flow, or a part of it.
  void append(FlowId id, std::uint64_t bytes);

  Sequence end() const { return messages_.empty() ? 0 : messages_.back().end; }
  bool failed() const { return failed_; }

  std::uint32_t payload_bytes(Sequence sequence) const;
  Sequence message_start(Sequence sequence) const { return message_at(sequence).first; }
  bool ends_message(Sequence sequence) const { return message_at(sequence).end == sequence + 1; }

  // Neither moves backwards.
  void receive_up_to(Sequence end);
  void acknowledge_up_to(Sequence end);
  // Of all flows that are not acknowledged, and of those to come.
  void fail();

 private:
  struct Message {
    FlowId flow;
    Sequence first;
    Sequence end;
    std::uint32_t last_payload_bytes;
  };

  const Message& message_at(Sequence sequence) const;

  Flows& flows_;
  std::uint32_t payload_bytes_;
  std::vector<Message> messages_;
  std::uint32_t sent_messages_ = 0;
  Sequence received_ = 0;
  Sequence acknowledged_ = 0;
  bool failed_ = false;
};

// The packets that a receiver has beyond its first gap.
class ReorderBuffer {
 public:
  struct Range {
    Sequence first = 0;
    Sequence end = 0;
  };

  Sequence next_expected() const { return next_expected_; }
  // The run of packets that this one is now part of.
  Range add(Sequence sequence);

 private:
  Sequence next_expected_ = 0;
  std::vector<Range> ranges_;  // in order, and apart
};

}  // namespace spindrift::sim
