#pragma once

#include <gtest/gtest.h>

#include <deque>
#include <memory_resource>
#include <string_view>
#include <vector>

#include "message/fake_network.h"
#include "message/messenger.h"
#include "support/pattern.h"

namespace spindrift::test {

using message::Completion;
using message::CompletionLevel;
using message::Operation;
using message::PostResult;
using message::Status;
using Mode = message::ReceiveRequest::Mode;
using Bytes = std::vector<std::byte>;

// What a test posted: its memory, and what has become of it. Its address is the operation's context.
struct Posted {
  Bytes memory;
  std::vector<iovec> iovs;
  PostResult result = PostResult::kPosted;
  std::vector<Completion> completions;

  bool done() const { return !completions.empty(); }
  // Of its only completion.
  const Completion& completion() const;
  Status status() const { return completion().status; }

  // Whether it completed well and now holds exactly these bytes of that pattern.
  testing::AssertionResult holds(std::size_t bytes, std::uint64_t sequence) const;
};

// `pieces` uneven iovecs over the memory, an empty one among them if there are several.
std::vector<iovec> split(ByteSpan memory, std::size_t pieces);

class CountedMemory final : public std::pmr::memory_resource {
 public:
  ~CountedMemory() override { EXPECT_EQ(bytes_in_use, 0U); }
  std::size_t bytes_in_use = 0;

 private:
  void* do_allocate(std::size_t bytes, std::size_t alignment) override;
  void do_deallocate(void* memory, std::size_t bytes, std::size_t alignment) override;
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }
};

// An endpoint on a FakeNetwork. Its posting calls fill in the request's peer, memory and context.
class Node final : message::CompletionSink {
 public:
  explicit Node(FakeNetwork& network, message::Config config = {});

  link::PeerId id() const { return port.id(); }

  // Memory that holds the pattern `sequence`.
  Posted& prepare(std::size_t bytes, std::uint64_t sequence, std::size_t pieces = 1);

  Posted& send(const Node& to, std::size_t bytes, std::uint64_t sequence, message::SendRequest request = {},
               std::size_t pieces = 1);
  Posted& receive(std::size_t bytes, message::ReceiveRequest request = {}, std::size_t pieces = 1);
  Posted& write(const Node& to, const std::vector<message::RemoteRange>& ranges, std::uint64_t sequence,
                message::RmaRequest request = {}, std::size_t pieces = 1);
  Posted& read(const Node& from, const std::vector<message::RemoteRange>& ranges,
               message::RmaRequest request = {}, std::size_t pieces = 1);
  // The old values, if it fetches, end up in the result's memory.
  Posted& atomic(const Node& at, const std::vector<message::RemoteRange>& ranges, message::AtomicType type,
                 message::AtomicOp op, bool fetch, Bytes operands, Bytes compares = {});

  // A region that holds the pattern `key`.
  Bytes& expose(message::RegionSpec spec, std::size_t bytes, std::size_t pieces = 1);

  std::uint64_t counter(std::string_view name) const;

  static constexpr std::uint64_t kUntouched = 0xdead;  // the pattern of memory that waits to be filled

  FakeNetwork::Port& port;
  CountedMemory memory;
  message::RegionTable regions;
  message::Messenger messenger;
  std::vector<Completion> remote_completions;

 private:
  void on_completion(const Completion& completion) override;
  std::size_t unread_bytes() const override { return remote_completions.size() * sizeof(Completion); }

  std::deque<Posted> posted_;
};

message::SendRequest with_tag(std::uint64_t tag, CompletionLevel level = CompletionLevel::kBufferReusable);
message::ReceiveRequest for_tag(std::uint64_t tag, link::PeerId peer = link::kAnyPeer,
                                Mode mode = Mode::kReceive);
message::RegionSpec open_region(std::uint64_t key, std::uint64_t base_address = 0);

// As if the sender had been short of credit before.
void give_credit(FakeNetwork& network, Node& receiver, const Node& sender);

FakeNetwork::Filter records_of(wire::RecordType type);
bool is_loan_return(const FakeNetwork::Event& event);
bool is_later_fragment(const FakeNetwork::Event& event);

class ThreeNodes : public testing::Test {
 protected:
  FakeNetwork network;
  Node alice{network};
  Node bob{network};
  Node carol{network};
};

}  // namespace spindrift::test
