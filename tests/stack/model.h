#pragma once

#include <deque>
#include <map>
#include <set>
#include <string>

#include "stack/virtual_endpoint.h"

namespace spindrift::test {

inline std::vector<std::byte> copy_of(ByteView bytes) { return {bytes.data(), bytes.data() + bytes.size()}; }

inline bool same_bytes(ByteView one, ByteView other) {
  return one.size() == other.size() &&
         (one.empty() || std::memcmp(one.data(), other.data(), one.size()) == 0);
}

// One endpoint, from its start to its end. The record of it outlasts it.
struct Life {
  std::size_t number = 0;
  std::size_t host = 0;
  Address address;
  std::unique_ptr<VirtualEndpoint> endpoint;  // null once it has ended
  std::vector<std::size_t> receives;
  bool closed = false;  // it has said goodbye

  std::uint64_t counter = 0;  // that all its peers add one to
  std::uint64_t counted = 0;
  std::set<std::uint64_t> counts_fetched;
  bool saw_a_failure = false;
  bool was_given_up = false;  // by a peer that dropped data for it

  bool alive() const { return endpoint != nullptr; }
  // Of additions that were made, behind a write that never ended.
  bool may_hold_reports() const { return saw_a_failure || !alive(); }
};

// The applications: posts random operations, and knows what may come of each.
class Model {
 public:
  enum class Kind : std::uint8_t {
    kReceive,
    kSend,
    // These act, in order, on memory that only their initiator uses.
    kWrite,
    kRead,
    kAdd,
    kSwap,
    kCount,  // on the shared counter
    // These have a region each.
    kLongWrite,
    kLongRead,
  };

  using Notes = std::function<void(const std::string&)>;
  static constexpr std::size_t kNone = SIZE_MAX;
  static constexpr std::size_t kUsesOfAnId = 4096;  // the generations of an operation's slot

  // `note` is told each event, unless it is empty.
  Model(std::uint64_t seed, Notes note);

  Life& begin_life(std::size_t host, std::unique_ptr<VirtualEndpoint> endpoint, VirtualFabric::Host& place,
                   const message::Config& config);
  std::deque<Life>& lives() { return lives_; }
  Life* find_life(std::uint64_t incarnation);

  // Each does nothing when the endpoint says to try again.
  void send(Life& from, Life& to, std::size_t bytes);
  void access(Life& from, Life& to, Kind kind, std::size_t bytes);
  // `from` may be null, for any peer.
  void receive(Life& at, Life* from, std::size_t bytes);
  void cancel_a_receive(Life& at);
  void remove_a_region(Life& at);

  // The two may be out of touch for longer than the timeout.
  void excuse(const Life& one, const Life& other);
  // It is closing in good order: what it was told had completed has to arrive.
  void promise_completed_sends(const Life& life);

  // The end, in this order.
  void receive_the_rest();
  // Since then, some have failed for messages that were lost, and so the rest needs receives again.
  bool lost_receives() const { return lost_receives_; }
  std::size_t completions() const { return completions_; }
  std::optional<std::size_t> first_overdue();
  void cancel_receives();
  void check_history();

  void require(bool holds, const char* promise, std::size_t operation = kNone);
  const std::string& violation() const { return violation_; }
  void add_up(std::map<std::string, std::uint64_t>& tally) const;

 private:
  static constexpr std::size_t kLaneBytes = 12 * kKiB;
  static constexpr std::uint64_t kCounterKey = UINT64_MAX;
  using Bytes = std::vector<std::byte>;
  using Pair = std::pair<std::size_t, std::size_t>;  // of lives

  // All that one life posts to another, until it forgets it.
  struct Channel {
    std::vector<std::size_t> operations;
    std::array<std::size_t, 2> last_executed{};  // of the short accesses that do not fetch, and that do
    std::uint64_t lane_key = 0;
    bool takes_atomics = true;  // else its lane may be on a device
    Bytes lane;                 // at the target
    Bytes expected;             // what it holds once all have been carried out
  };

  struct Op {
    std::size_t id = 0;
    Kind kind = Kind::kSend;
    Life* owner = nullptr;
    Life* peer = nullptr;
    Channel* channel = nullptr;
    std::size_t bytes = 0;
    message::CompletionLevel level = message::CompletionLevel::kBufferReusable;
    bool fence = false;
    bool fetches = false;
    bool has_data = true;
    bool tagged = false;
    std::uint64_t tag = 0;
    std::uint64_t ignore = 0;

    Bytes source;
    Bytes result;
    Bytes expected;  // in `result`
    Bytes region;
    bool region_removed = false;

    std::optional<message::Status> status;
    std::size_t match = kNone;  // a send's receive, and a receive's send
    bool promised = false;      // a send that must arrive, whatever becomes of its sender
    bool executed = false;

    bool succeeded() const { return status == message::Status::kOk; }
  };

  // In model.cpp.
  Op& begin(Kind kind, Life& owner, Life* peer, std::size_t bytes);
  message::Outgoing outgoing(Op& op, std::span<const iovec> iovs);
  bool end_post(Op& op, message::PostResult result, bool inject);
  void post_receive(Op& op);
  void on_completion(Life& life, const message::Completion& completion, Life* peer);
  void on_failure(Life& life, Life& peer, link::PeerFailure failure);
  void check_receive(Op& op, const message::Completion& completion, Life* peer);
  void check_matching(const Op& taker);
  bool in_touch(const Life& one, const Life& other) const;
  bool overdue(const Op& op) const;
  std::string describe(const Op& op) const;
  std::array<iovec, 2> split(ByteSpan bytes);
  // Where a buffer of its own is: null for the host's memory.
  staging::Stage* some_stage(const Life& life);
  static bool accepts(const Op& receive, const Op& send);
  static ByteView content_of(std::size_t id, std::size_t bytes);
  static Bytes scribbles(std::size_t bytes);
  static void release(Bytes& bytes);

  // In model_access.cpp.
  message::RemoteRange place_access(Op& op);
  void add_region(Life& life, std::uint64_t key, ByteSpan memory, bool takes_atomics);
  static void predict(Op& op, ByteSpan memory, ByteView operands, ByteView compare);
  void check_execution(Life& life, const message::Completion& completion, Life* peer);
  void check_access(Op& op);
  void check_memory();

  Random random_;
  Notes note_;
  std::string violation_;
  std::deque<Op> operations_;  // by id
  std::deque<Channel> channels_;
  std::map<Pair, Channel*> open_channels_;
  std::set<Pair> excused_;
  std::set<Pair> failures_;  // that the first was told of, and has not forgotten
  std::size_t forgettings_ = 0;
  std::size_t completions_ = 0;
  std::size_t first_open_ = 0;  // no operation before it is overdue
  bool lost_receives_ = false;
  bool cancelled_receives_ = false;
  Life nobody_;
  std::deque<Life> lives_;
};

}  // namespace spindrift::test
