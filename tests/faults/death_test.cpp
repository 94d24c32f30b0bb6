// Peers that are killed or stopped, or were never there.

#include <unistd.h>

#include <set>

#include "faults/child.h"
#include "faults/inspection.h"
#include "faults/steps.h"
#include "faults/tap.h"

namespace spindrift::test {
namespace {

constexpr std::uint64_t kVictimsKey = 7;
enum Tag : std::uint64_t { kHalfSent = 1, kLastWords, kNeverSent };

// One of every kind of operation that needs the peer.
class Dependents {
 public:
  Dependents(const Node& node, fi_addr_t peer) : node_(node) {
    fid_ep* endpoint = node.endpoint;
    std::byte* in = incoming_.data();
    const std::byte* out = outgoing_.data();
    must(fi_recv(endpoint, in, 8, nullptr, peer, open("directed receive")));
    must(fi_trecv(endpoint, in, 8, nullptr, peer, kNeverSent, 0, open("directed tagged receive")));
    send_with(*endpoint, peer, outgoing_, 0, 0, open("long send"));
    send_with(*endpoint, peer, {out, 8}, 0, FI_DELIVERY_COMPLETE, open("short send"));
    for (const std::size_t bytes : {std::size_t{8}, kMiB}) {
      must(fi_read(endpoint, in, bytes, nullptr, peer, 0, kVictimsKey, open("read")));
      must(fi_write(endpoint, out, bytes, nullptr, peer, 0, kVictimsKey, open("write")));
    }
    must(fi_atomic(endpoint, out, 1, nullptr, peer, 0, kVictimsKey, FI_UINT64, FI_SUM, open("atomic")));
    must(fi_compare_atomic(endpoint, out, 1, nullptr, out, nullptr, in, nullptr, peer, 0, kVictimsKey,
                           FI_UINT64, FI_CSWAP, open("compare and swap")));
    send_with(*endpoint, peer, {out, 8}, 0, FI_FENCE | FI_TRANSMIT_COMPLETE, open("fenced send"));
  }

  // Gives a context.
  void* open(const char* operation) { return const_cast<std::string*>(&*open_.emplace(operation)); }

  void expect_each_to_fail(int code, const Name& peer) {
    for (std::multiset<std::string> failed; failed != open_;) {
      const fi_cq_err_entry error = node_.next_error();
      const std::string& operation = *failed.insert(*static_cast<std::string*>(error.op_context));
      ASSERT_LE(failed.count(operation), open_.count(operation)) << operation;
      EXPECT_EQ(error.err, code) << operation;
      const std::string text = fi_cq_strerror(node_.queue, error.prov_errno, error.err_data, nullptr, 0);
      EXPECT_NE(text.find(to_string(decode(peer).locators[0])), std::string::npos) << operation << text;
    }
    EXPECT_TRUE(node_.idle());
  }

 private:
  const Node& node_;
  Bytes incoming_ = Bytes(kMiB);
  Bytes outgoing_ = Bytes(kMiB);
  std::multiset<std::string> open_;
};

void be_the_victim(const Line& line) {
  Node node;
  Bytes memory(kMiB);
  node.expose(memory.data(), memory.size(), kVictimsKey);
  line.put(node.name());
  const fi_addr_t survivor = node.insert(line.get<Name>());
  const Bytes words = make_pattern(5000, kLastWords);
  send_with(*node.endpoint, survivor, memory, kHalfSent, 0);
  send_with(*node.endpoint, survivor, words, kLastWords, FI_DELIVERY_COMPLETE);
  node.next();
  line.put(true);
  pause();
}

TEST_P(Carriers, AKilledPeerFailsAllThatDependsOnItAndNothingElse) {
  Child victim(be_the_victim);
  const auto name = victim.line().get<Name>();
  setenv("FI_SPINDRIFT_PEER_TIMEOUT", "1s", 1);
  const auto [survivor, bystander] = Pair();
  const fi_addr_t peer = survivor.insert(name);
  pass_message(survivor, 0, bystander, 1);
  victim.line().put(survivor.name());
  victim.line().get<bool>();
  victim.stop();

  Bytes wildcard(8);
  Bytes half(kMiB);
  must(fi_recv(survivor.endpoint, wildcard.data(), wildcard.size(), nullptr, FI_ADDR_UNSPEC, &wildcard));
  Dependents dependents(survivor, peer);
  must(fi_trecv(survivor.endpoint, half.data(), half.size(), nullptr, FI_ADDR_UNSPEC, kHalfSent, 0,
                dependents.open("half-done wildcard receive")));
  victim.kill();
  const int code = FI_ECONNRESET;
  dependents.expect_each_to_fail(code, name);
  Dependents(survivor, peer).expect_each_to_fail(code, name);
  EXPECT_EQ(fi_tinject(survivor.endpoint, "", 0, peer, 0), -code);

  Bytes words(5000);
  must(fi_trecv(survivor.endpoint, words.data(), words.size(), nullptr, peer, kLastWords, 0, &words));
  EXPECT_EQ(survivor.next().op_context, &words);
  EXPECT_TRUE(has_pattern(words, kLastWords));
  must(fi_inject(bystander.endpoint, make_pattern(8, 2).data(), 8, 0));
  EXPECT_EQ(survivor.next().op_context, &wildcard);
  EXPECT_TRUE(has_pattern(wildcard, 2));
  pass_message(survivor, 0, bystander, 3, kMiB);
}

TEST_P(Carriers, AStoppedPeerTimesOut) {
  Child victim(be_the_victim);
  const auto name = victim.line().get<Name>();
  setenv("FI_SPINDRIFT_PEER_TIMEOUT", "1s", 1);
  const Node survivor;
  const fi_addr_t peer = survivor.insert(name);
  victim.line().put(survivor.name());
  victim.line().get<bool>();
  victim.stop();
  Dependents(survivor, peer).expect_each_to_fail(FI_ETIMEDOUT, name);
}

TEST_P(Carriers, APeerThatOnlyMakesNoCallDoesNotTimeOut) {
  setenv("FI_SPINDRIFT_PEER_TIMEOUT", "1s", 1);
  const auto [sender, idler] = Pair();
  const Bytes sent = make_pattern(8 * kMiB, 1);
  send_with(*sender.endpoint, 0, sent, 0, 0);
  fi_cq_tagged_entry entry{};
  EXPECT_EQ(fi_cq_sread(sender.queue, &entry, 1, nullptr, 2500), -FI_EAGAIN);
  Bytes received(sent.size());
  must(fi_trecv(idler.endpoint, received.data(), received.size(), nullptr, 0, 0, 0, &received));
  idler.next();
  sender.next();
  EXPECT_TRUE(received == sent);
}

// No traffic is under way that could show it.
TEST_P(Carriers, ALoneDirectedReceiveNoticesAKilledPeer) {
  Child victim(be_the_victim);
  setenv("FI_SPINDRIFT_PEER_TIMEOUT", "never", 1);
  const Node survivor;
  const fi_addr_t peer = survivor.insert(victim.line().get<Name>());
  victim.line().put(survivor.name());
  victim.line().get<bool>();
  victim.kill();
  must(fi_recv(survivor.endpoint, nullptr, 0, nullptr, peer, &victim));
  EXPECT_EQ(survivor.next_error().op_context, &victim);
}

TEST_P(Carriers, AReceiveFromAPeerThatClosedFailsAfterTheTimeout) {
  setenv("FI_SPINDRIFT_PEER_TIMEOUT", "1s", 1);
  auto [waiter, leaver] = Pair();
  pass_message(leaver, 0, waiter, 1);
  int context = 0;
  must(fi_recv(waiter.endpoint, nullptr, 0, nullptr, 0, &context));
  const auto start = std::chrono::steady_clock::now();
  leaver.close(leaver.endpoint->fid);
  const fi_cq_err_entry error = waiter.next_error();
  EXPECT_EQ(error.op_context, &context);
  EXPECT_EQ(error.err, FI_ECONNRESET);
  EXPECT_GE(std::chrono::steady_clock::now() - start, std::chrono::seconds(1));
}

TEST_P(Carriers, AnUnreachableAddressFailsInTheSameWayAndNoSooner) {
  setenv("FI_SPINDRIFT_PEER_TIMEOUT", "200ms", 1);
  const auto [node, unreachable] = Pair();
  Tap black_hole(unreachable.name());
  black_hole.set_filter([](Bytes&) { return false; });
  fi_addr_t peer = 0;
  must(fi_av_remove(node.addresses, &peer, 1, 0));
  const auto start = std::chrono::steady_clock::now();
  Dependents(node, node.insert(black_hole.name())).expect_each_to_fail(FI_ETIMEDOUT, black_hole.name());
  EXPECT_GE(std::chrono::steady_clock::now() - start, std::chrono::milliseconds(190));
}

}  // namespace
}  // namespace spindrift::test
