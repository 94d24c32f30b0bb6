#include <algorithm>
#include <list>

#include "message/node.h"

namespace spindrift::test {
namespace {

// Random sends and receives against the plainest possible matcher. Senders take turns, with the network
// settled in between, so that the order of arrival is known; within a turn anything may overtake anything.
class MatchingTrial {
 public:
  explicit MatchingTrial(std::uint64_t seed)
      : random_(seed),
        network_({.seed = seed, .max_fragment_bytes = pick({700U, 9000U, 100'000U})}),
        receiver_(network_, {.unexpected_bytes = pick({0U, 300'000U, 100'000'000U})}) {
    for (int index = 0; index < 3; ++index) {
      senders_.emplace_back(network_, message::Config{.eager_bytes = pick({0U, 5000U, 65'536U, 200'000U}),
                                                      .held_bytes = pick({20'000U, 1'000'000U})});
    }
  }

  void run() {
    for (int turn = 0; turn < 12; ++turn) {
      for (std::uint32_t count = random_.below(30); count > 0; --count) post_random();
      Node& sender = senders_[random_.below(3)];
      for (std::uint32_t count = random_.below(30); count > 0; --count) {
        send(sender);
        // A plain receive pairs with the same message whether it is posted before or after the arrival.
        if (random_.chance(0.3)) post(random_request());
        for (std::uint32_t steps = random_.below(8); steps > 0; --steps) network_.step();
      }
      for (network_.settle(); receiver_.messenger.senders_wait(); network_.settle())
        receiver_.messenger.on_application_poll(now_ += kMillisecond);
    }
    while (!unexpected_.empty()) post({.tagged = unexpected_.front().tagged, .ignore = UINT64_MAX});
    network_.settle();
    check();
  }

 private:
  struct Message {
    link::PeerId from;
    bool tagged;
    std::uint64_t tag;
    std::size_t bytes;
    std::uint64_t sequence;
    const Posted* send;
  };

  struct Wish {
    message::ReceiveRequest request;
    Posted* receive;
  };

  std::uint32_t pick(std::initializer_list<std::uint32_t> choices) {
    return choices.begin()[random_.next() % choices.size()];
  }

  std::size_t random_size() { return random_.below(pick({2U, 100U, 100U, 1000U, 1000U, 20'000U, 90'000U})); }

  static bool takes(const message::ReceiveRequest& request, const Message& message) {
    return request.tagged == message.tagged &&
           (request.peer == link::kAnyPeer || request.peer == message.from) &&
           (!request.tagged || ((request.tag ^ message.tag) & ~request.ignore) == 0);
  }

  std::list<Message>::iterator oldest_for(const message::ReceiveRequest& request) {
    return std::ranges::find_if(unexpected_, [&](const Message& message) { return takes(request, message); });
  }

  message::ReceiveRequest random_request() {
    return {.peer = random_.chance(0.4) ? link::kAnyPeer : 1 + random_.below(3),
            .tagged = random_.chance(0.9),
            .tag = random_.below(32),
            .ignore = random_.chance(0.7) ? 0 : random_.below(8)};
  }

  void send(Node& sender) {
    const std::size_t bytes = random_size();
    message::SendRequest request =
        with_tag(random_.below(32), static_cast<CompletionLevel>(pick({0, 0, 0, 1, 2, 3})));
    request.tagged = random_.chance(0.9);
    request.inject = bytes <= message::kMaxInjectBytes && random_.chance(0.3);
    request.remote_data = ++sequence_;
    const Posted& sent = sender.send(receiver_, bytes, sequence_, request, 1 + random_.below(8));
    if (sent.result == PostResult::kTryAgain) return;
    const Message message{sender.id(), request.tagged, request.tag, bytes, sequence_, &sent};
    const auto wish =
        std::ranges::find_if(posted_, [&](const Wish& one) { return takes(one.request, message); });
    if (wish == posted_.end()) return unexpected_.push_back(message);
    pairs_.emplace_back(message, wish->receive);
    posted_.erase(wish);
  }

  void post(const message::ReceiveRequest& request) {
    Posted& receive =
        receiver_.receive(random_.chance(0.8) ? 30'000 : random_size(), request, 1 + random_.below(8));
    const auto message = oldest_for(request);
    if (message == unexpected_.end()) return posted_.push_back({request, &receive});
    pairs_.emplace_back(*message, &receive);
    unexpected_.erase(message);
  }

  void post_random() {
    message::ReceiveRequest request = random_request();
    if (random_.chance(0.7)) return post(request);
    if (random_.chance(0.3) && !posted_.empty()) {
      const auto wish =
          std::next(posted_.begin(), static_cast<std::ptrdiff_t>(random_.next() % posted_.size()));
      EXPECT_TRUE(receiver_.messenger.cancel(wish->receive));
      posted_.erase(wish);
      return;
    }
    request.mode = random_.chance(0.5) ? Mode::kPeek : Mode::kPeekClaim;
    Posted& peek = receiver_.receive(0, request);
    const auto message = oldest_for(request);
    ASSERT_EQ(peek.status(), message == unexpected_.end() ? Status::kNoMessage : Status::kOk);
    if (message == unexpected_.end()) return;
    EXPECT_EQ(peek.completion().remote_data, message->sequence);
    if (request.mode == Mode::kPeek) return;
    pairs_.emplace_back(*message,
                        &receiver_.receive(message->bytes, {.ticket = {&peek}, .mode = Mode::kClaim}));
    unexpected_.erase(message);
  }

  void check() {
    for (const auto& [message, receive] : pairs_) {
      ASSERT_EQ(message.send->status(), Status::kOk);
      ASSERT_EQ(receive->completion().remote_data, message.sequence);
      if (message.bytes <= receive->memory.size()) {
        ASSERT_TRUE(receive->holds(message.bytes, message.sequence));
      } else {
        ASSERT_TRUE(receive->status() == Status::kTruncated &&
                    has_pattern(receive->memory, message.sequence));
      }
    }
    for (const Wish& wish : posted_) ASSERT_FALSE(wish.receive->done());
    for (const Node& sender : senders_) ASSERT_FALSE(sender.messenger.owes_data());
  }

  Random random_;
  FakeNetwork network_;
  Node receiver_;
  std::deque<Node> senders_;
  Nanos now_ = 0;
  std::uint64_t sequence_ = 0;
  std::list<Wish> posted_;
  std::list<Message> unexpected_;
  std::vector<std::pair<Message, const Posted*>> pairs_;
};

// With --gtest_shuffle, gtest's own seed picks other trials.
TEST(RandomTraffic, MatchesAsTheReferenceDoes) {
  const std::uint64_t first_seed =
      GTEST_FLAG_GET(shuffle) ? testing::UnitTest::GetInstance()->random_seed() * std::uint64_t{1000} : 0;
  for (std::uint64_t seed = first_seed; seed < first_seed + 20 && !HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    MatchingTrial(seed).run();
  }
}

}  // namespace
}  // namespace spindrift::test
