#pragma once

#include <sys/types.h>

#include <deque>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "shm/carrier.h"

namespace spindrift::shm::test {

// One that no real endpoint and no other test has.
Address new_address();

// The payload of record `id`, which depends on the position.
std::vector<std::byte> pattern(std::uint32_t id, std::size_t bytes);

// Cuts `bytes` into that many iovecs of unequal lengths.
std::vector<iovec> scatter(ByteSpan bytes, std::size_t pieces);

struct TestLoan : link::Loan {
  std::vector<std::byte> bytes;
  std::vector<iovec> iovs;
  int returns = 0;
  bool delivered = false;

  // Points the payload at a copy, tells the carrier, and spoils the old bytes, which it returns.
  std::vector<std::byte> move(Carrier& carrier, link::PeerId peer);
};

// A carrier with a sink that reassembles records and checks the carrier's contract.
class Node final : link::Sink, CounterSink {
 public:
  explicit Node(const Address& own = new_address(), bool single_copy = true, Nanos (*clock)() = nullptr,
                Nanos peer_timeout_ns = kNever);

  link::PeerId id_of(const Address& other) { return directory_.intern(other); }
  link::PeerId connect(const Address& other);

  void send(link::PeerId peer, std::uint32_t id, std::size_t bytes);
  void send(link::PeerId peer, std::uint32_t id, std::vector<std::byte> bytes);
  TestLoan& lend(link::PeerId peer, std::uint32_t id, std::size_t bytes, std::size_t pieces = 1);

  bool step();
  std::uint64_t counter(const std::string& name);

  // Whether record `id` has wholly arrived, with the bytes of pattern().
  bool intact(std::uint32_t id) const;

  struct Arrival {
    std::vector<std::byte> bytes;
    std::uint64_t arrived_bytes = 0;
    int fragments = 0;
  };

  Address address;
  std::map<std::uint32_t, Arrival> arrivals;
  std::size_t completed = 0;
  std::size_t loans_out = 0;
  int failed_copies = 0;
  bool waits_for_peers = false;
  std::map<link::PeerId, link::PeerFailure> failures;
  std::vector<std::string> notices;
  std::function<void(const link::Fragment&)> before_copy;

 private:
  bool on_fragment(link::PeerId peer, const link::Fragment& fragment) override;
  void on_loan_returned(link::PeerId peer, link::Loan& loan, bool delivered) override;
  void on_peer_failed(link::PeerId peer, link::PeerFailure failure) override;
  bool waits_for(link::PeerId /*peer*/) override { return waits_for_peers; }
  void count(std::string_view name, std::uint64_t value) override { counters_[std::string(name)] = value; }
  void measure(std::string_view /*name*/, double /*value*/) override {}
  void series(std::string_view /*name*/, std::span<const std::uint64_t> /*values*/) override {}

  link::PeerDirectory directory_;
  std::deque<TestLoan> loans_;
  std::map<std::string, std::uint64_t> counters_;

 public:
  std::unique_ptr<Carrier> carrier;  // last, so that it closes before the loans are freed
};

// Steps the nodes until `done`; false if that takes implausibly long.
bool run_until(std::initializer_list<Node*> nodes, const std::function<bool()>& done);

// Steps the nodes until none has anything to do.
void settle(std::initializer_list<Node*> nodes);

bool readable(int descriptor, int timeout_ms = 0);

// Runs `body` in a forked process, which does not outlive this object.
class Child {
 public:
  explicit Child(const std::function<void()>& body);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() { kill(); }

  // In the child: freezes it until the parent resumes or kills it.
  static void stop();
  // In the child: ends it, telling the parent that the system forbids the test.
  [[noreturn]] static void skip();

  bool wait_until_stopped();
  void resume() const;
  void kill();

  // Waits for its end. True when no expectation failed in it.
  bool passed();
  bool skipped() const;

 private:
  void wait(int options);

  pid_t pid_;
  int status_ = 0;
};

// From now on these system calls get `action`, a SECCOMP_RET value, and the others get `otherwise`.
void filter_system_calls(std::initializer_list<int> calls, std::uint32_t action, std::uint32_t otherwise);

// Sets the soft limit, at most to the hard one.
void set_limit(int resource, std::uint64_t value);

// Whether a process here may read its parent and its children.
bool cross_memory_attach_works();

}  // namespace spindrift::shm::test
