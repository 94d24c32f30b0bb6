#include "message/node.h"

#include <algorithm>
#include <optional>

namespace spindrift::test {
namespace {

message::Config drawing_on(message::Config config, CountedMemory& memory) {
  config.memory = &memory;
  return config;
}

std::size_t total_bytes(const std::vector<message::RemoteRange>& ranges) {
  std::size_t bytes = 0;
  for (const message::RemoteRange& range : ranges) bytes += range.bytes;
  return bytes;
}

void address(message::Outgoing& request, const Node& to, Posted& posted) {
  request.peer = to.id();
  request.iovs = posted.iovs;
  request.ticket.context = &posted;
}

// Spoils what the layer may no longer read: the iovecs, and an inject's bytes.
Posted& after_post(Posted& posted, bool inject = false) {
  std::ranges::fill(posted.iovs, iovec{});
  if (inject) fill_pattern(posted.memory, Node::kUntouched);
  return posted;
}

}  // namespace

const Completion& Posted::completion() const {
  EXPECT_EQ(completions.size(), 1U);
  return completions.at(0);
}

testing::AssertionResult Posted::holds(std::size_t bytes, std::uint64_t sequence) const {
  if (completions.size() != 1) return testing::AssertionFailure() << completions.size() << " completions";
  if (status() != Status::kOk) return testing::AssertionFailure() << "status " << static_cast<int>(status());
  if (completion().bytes != bytes) return testing::AssertionFailure() << completion().bytes << " bytes";
  if (const std::size_t at = first_mismatch(ByteView(memory).first(bytes), sequence); at != bytes) {
    return testing::AssertionFailure() << "wrong byte at " << at;
  }
  if (!has_pattern(ByteView(memory).subspan(bytes), Node::kUntouched, bytes)) {
    return testing::AssertionFailure() << "bytes past the end changed";
  }
  return testing::AssertionSuccess();
}

std::vector<iovec> split(ByteSpan memory, std::size_t pieces) {
  std::vector<iovec> iovs;
  for (std::size_t index = 0; index < pieces; ++index) {
    const std::size_t bytes = index + 1 == pieces ? memory.size() : index == 1 ? 0 : memory.size() / 3;
    iovs.push_back({memory.data(), bytes});
    memory = memory.subspan(bytes);
  }
  return iovs;
}

void* CountedMemory::do_allocate(std::size_t bytes, std::size_t alignment) {
  bytes_in_use += bytes;
  return std::pmr::new_delete_resource()->allocate(bytes, alignment);
}

void CountedMemory::do_deallocate(void* memory, std::size_t bytes, std::size_t alignment) {
  bytes_in_use -= bytes;
  std::pmr::new_delete_resource()->deallocate(memory, bytes, alignment);
}

Node::Node(FakeNetwork& network, message::Config config)
    : port(network.join()), messenger(drawing_on(config, memory), port, regions, *this) {
  port.sink = &messenger;
}

Posted& Node::prepare(std::size_t bytes, std::uint64_t sequence, std::size_t pieces) {
  Posted& posted = posted_.emplace_back();
  posted.memory = make_pattern(bytes, sequence);
  posted.iovs = split(posted.memory, pieces);
  return posted;
}

Posted& Node::send(const Node& to, std::size_t bytes, std::uint64_t sequence, message::SendRequest request,
                   std::size_t pieces) {
  Posted& posted = prepare(bytes, sequence, pieces);
  address(request, to, posted);
  posted.result = messenger.send(request);
  return after_post(posted, request.inject);
}

Posted& Node::receive(std::size_t bytes, message::ReceiveRequest request, std::size_t pieces) {
  Posted& posted = prepare(bytes, kUntouched, pieces);
  request.iovs = posted.iovs;
  request.ticket.flags = reinterpret_cast<std::uintptr_t>(&posted);  // a claim brings its own context
  if (request.ticket.context == nullptr) request.ticket.context = &posted;
  posted.result = messenger.receive(request);
  return after_post(posted);
}

Posted& Node::write(const Node& to, const std::vector<message::RemoteRange>& ranges, std::uint64_t sequence,
                    message::RmaRequest request, std::size_t pieces) {
  Posted& posted = prepare(total_bytes(ranges), sequence, pieces);
  address(request, to, posted);
  request.remote = ranges;
  posted.result = messenger.write(request);
  return after_post(posted, request.inject);
}

Posted& Node::read(const Node& from, const std::vector<message::RemoteRange>& ranges,
                   message::RmaRequest request, std::size_t pieces) {
  Posted& posted = prepare(total_bytes(ranges), kUntouched, pieces);
  address(request, from, posted);
  request.remote = ranges;
  posted.result = messenger.read(request);
  return after_post(posted);
}

Posted& Node::atomic(const Node& at, const std::vector<message::RemoteRange>& ranges,
                     message::AtomicType type, message::AtomicOp op, bool fetch, Bytes operands,
                     Bytes compares) {
  Posted& posted = prepare(total_bytes(ranges), kUntouched, 3);
  const std::vector<iovec> operand_iovs = split(operands, 2);
  const std::vector<iovec> compare_iovs = split(compares, 4);
  message::AtomicRequest request;
  address(request, at, posted);
  request.iovs = operand_iovs;
  request.compare = compare_iovs;
  if (fetch) request.result = posted.iovs;
  request.remote = ranges;
  request.type = type;
  request.op = op;
  posted.result = messenger.atomic(request);
  return after_post(posted);
}

Bytes& Node::expose(message::RegionSpec spec, std::size_t bytes, std::size_t pieces) {
  Posted& posted = prepare(bytes, spec.key, pieces);
  spec.iovs = posted.iovs;
  EXPECT_TRUE(regions.add(spec));
  return after_post(posted).memory;
}

std::uint64_t Node::counter(std::string_view name) const {
  struct Finder final : CounterSink {
    void count(std::string_view counted, std::uint64_t value) override {
      if (counted == wanted) found = value;
    }
    void measure(std::string_view /*name*/, double /*value*/) override {}
    void series(std::string_view /*name*/, std::span<const std::uint64_t> /*values*/) override {}

    std::string_view wanted;
    std::optional<std::uint64_t> found;
  } finder;
  finder.wanted = name;
  messenger.report(finder);
  return finder.found.value();
}

void Node::on_completion(const Completion& completion) {
  if (completion.operation >= Operation::kRemoteRead) return remote_completions.push_back(completion);
  const bool is_receive = completion.operation == Operation::kReceive;
  auto& posted = *(is_receive ? reinterpret_cast<Posted*>(completion.ticket.flags)
                              : static_cast<Posted*>(completion.ticket.context));
  posted.completions.push_back(completion);
  // A completion gives the source back.
  if (completion.operation == Operation::kSend || completion.operation == Operation::kWrite) {
    std::ranges::fill(posted.memory, std::byte{0xee});
  }
}

message::SendRequest with_tag(std::uint64_t tag, CompletionLevel level) {
  return {{.level = level}, true, tag};
}

message::ReceiveRequest for_tag(std::uint64_t tag, link::PeerId peer, Mode mode) {
  return {.peer = peer, .mode = mode, .tagged = true, .tag = tag};
}

message::RegionSpec open_region(std::uint64_t key, std::uint64_t base_address) {
  return {.key = key, .base_address = base_address, .remote_read = true, .remote_write = true};
}

void give_credit(FakeNetwork& network, Node& receiver, const Node& sender) {
  const wire::CreditRequest request{.limit = wire::kCreditOrigin + 256 * kKiB};
  EXPECT_TRUE(receiver.messenger.on_fragment(sender.id(), {.header = wire::bytes_of(request)}));
  network.settle();
}

FakeNetwork::Filter records_of(wire::RecordType type) {
  return [type](const FakeNetwork::Event& event) { return event.type() == type; };
}

bool is_loan_return(const FakeNetwork::Event& event) { return event.returns_loan; }
bool is_later_fragment(const FakeNetwork::Event& event) { return event.offset > 0; }

}  // namespace spindrift::test
