#include "shm/harness.h"

#include <gtest/gtest.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdio>

namespace spindrift::shm::test {
namespace {

constexpr int kSkipStatus = 77;
constexpr std::size_t kLargestRecordBytes = 64 * kMiB;

struct TestHeader {
  std::uint32_t id;
  std::uint32_t bytes;
};

}  // namespace

Address new_address() {
  Address address;
  Locator locator{.type = Locator::Type::kMac};
  EXPECT_EQ(getrandom(&address.incarnation, sizeof(address.incarnation), 0), 8);
  EXPECT_EQ(getrandom(locator.host.data(), 6, 0), 6);
  address.locators = {locator};
  return address;
}

std::vector<std::byte> pattern(std::uint32_t id, std::size_t bytes) {
  std::vector<std::byte> payload(bytes + 8);
  for (std::size_t at = 0; at < bytes; at += 8) {
    const std::uint64_t word = (at + 1 + (std::uint64_t{id} << 32) + id) * 0x9e3779b97f4a7c15U;
    std::memcpy(&payload[at], &word, 8);
  }
  payload.resize(bytes);
  return payload;
}

std::vector<iovec> scatter(ByteSpan bytes, std::size_t pieces) {
  std::vector<iovec> iovs;
  for (; pieces > 0; --pieces) {
    const std::size_t length = pieces == 1 ? bytes.size() : bytes.size() / 3;
    iovs.push_back({bytes.data(), length});
    bytes = bytes.subspan(length);
  }
  return iovs;
}

std::vector<std::byte> TestLoan::move(Carrier& carrier, link::PeerId peer) {
  std::vector<std::byte> old = std::exchange(bytes, std::vector(bytes));
  iovs = scatter(bytes, 1);
  payload = link::Payload(iovs);
  carrier.moved(peer, *this);
  std::fill_n(old.begin(), old.size(), std::byte{0xee});
  return old;
}

Node::Node(const Address& own, bool single_copy, Nanos (*clock)(), Nanos peer_timeout_ns)
    : address(own), directory_(own) {
  const auto notice = [this](std::string_view text) { notices.emplace_back(text); };
  carrier =
      Carrier::open(
          {.single_copy = single_copy, .notice = notice, .clock = clock, .peer_timeout_ns = peer_timeout_ns},
          directory_, *this)
          .value();
}

link::PeerId Node::connect(const Address& other) {
  EXPECT_TRUE(carrier->connect(id_of(other)));
  return id_of(other);
}

void Node::send(link::PeerId peer, std::uint32_t id, std::size_t bytes) {
  send(peer, id, pattern(id, bytes));
}

void Node::send(link::PeerId peer, std::uint32_t id, std::vector<std::byte> bytes) {
  const TestHeader header{id, static_cast<std::uint32_t>(bytes.size())};
  const std::vector<iovec> iovs = scatter(bytes, 1 + id % link::kMaxIovs);
  carrier->send(peer, std::as_bytes(std::span(&header, 1)), link::Payload(iovs));
}

TestLoan& Node::lend(link::PeerId peer, std::uint32_t id, std::size_t bytes, std::size_t pieces) {
  TestLoan& loan = loans_.emplace_back();
  const TestHeader header{id, static_cast<std::uint32_t>(bytes)};
  loan.header = {};
  std::memcpy(loan.header.data(), &header, sizeof(header));
  loan.header_bytes = id % 2 == 0 ? sizeof(header) : link::kMaxHeaderBytes;
  loan.bulk = bytes > kMiB;
  loan.bytes = pattern(id, bytes);
  loan.iovs = scatter(loan.bytes, pieces);
  loan.payload = link::Payload(loan.iovs);
  ++loans_out;
  carrier->lend(peer, loan);
  return loan;
}

bool Node::step() {
  carrier->service();
  return carrier->poll();
}

std::uint64_t Node::counter(const std::string& name) {
  carrier->report(*this);
  return counters_.at(name);
}

bool Node::intact(std::uint32_t id) const {
  const auto found = arrivals.find(id);
  if (found == arrivals.end()) return false;
  const Arrival& arrival = found->second;
  const std::size_t bytes = arrival.bytes.size();
  return arrival.fragments > 0 && arrival.arrived_bytes == bytes &&
         (bytes == 0 || std::memcmp(arrival.bytes.data(), pattern(id, bytes).data(), bytes) == 0);
}

bool Node::on_fragment(link::PeerId peer, const link::Fragment& fragment) {
  EXPECT_FALSE(failures.contains(peer));
  ByteReader reader(fragment.header);
  const auto header = reader.read<TestHeader>();
  if (!reader.ok() || header.bytes > kLargestRecordBytes || fragment.offset + fragment.bytes > header.bytes) {
    return false;
  }
  EXPECT_TRUE(fragment.bytes == header.bytes || (fragment.bytes > 0 && header.bytes > link::kMaxUncutBytes));
  if (before_copy) before_copy(fragment);

  Arrival& arrival = arrivals[header.id];
  arrival.bytes.resize(header.bytes);
  const std::vector<iovec> iovs =
      scatter(ByteSpan(arrival.bytes).subspan(fragment.offset, fragment.bytes), link::kMaxIovs);
  if (!fragment.copy_to(link::Payload(iovs))) {
    ++failed_copies;
    return true;
  }
  ++arrival.fragments;
  arrival.arrived_bytes += fragment.bytes;
  EXPECT_LE(arrival.arrived_bytes, header.bytes);
  if (arrival.arrived_bytes == header.bytes) ++completed;
  return true;
}

void Node::on_loan_returned(link::PeerId peer, link::Loan& loan, bool delivered) {
  EXPECT_FALSE(failures.contains(peer));
  EXPECT_FALSE(loan.linked());
  auto& own = static_cast<TestLoan&>(loan);
  EXPECT_EQ(++own.returns, 1);
  own.delivered = delivered;
  std::fill_n(own.bytes.begin(), own.bytes.size(), std::byte{0xdd});  // as its owner now may
  --loans_out;
}

void Node::on_peer_failed(link::PeerId peer, link::PeerFailure failure) {
  EXPECT_TRUE(failures.emplace(peer, failure).second);
}

bool run_until(std::initializer_list<Node*> nodes, const std::function<bool()>& done) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  while (!done()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    bool worked = false;
    for (Node* node : nodes) worked |= node->step();
    if (!worked) usleep(20);
  }
  return true;
}

void settle(std::initializer_list<Node*> nodes) {
  for (bool worked = true; worked;) {
    worked = false;
    for (Node* node : nodes) worked |= node->step();
  }
}

bool readable(int descriptor, int timeout_ms) {
  pollfd request{.fd = descriptor, .events = POLLIN};
  return poll(&request, 1, timeout_ms) == 1;
}

Child::Child(const std::function<void()>& body) {
  std::fflush(nullptr);
  pid_ = fork();
  if (pid_ != 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  body();
  std::fflush(nullptr);
  _exit(testing::Test::HasFailure() ? 1 : 0);
}

void Child::stop() { raise(SIGSTOP); }
void Child::skip() { _exit(kSkipStatus); }

void Child::wait(int options) {
  if (pid_ > 0 && waitpid(pid_, &status_, options) == pid_ && !WIFSTOPPED(status_)) pid_ = 0;
}

bool Child::wait_until_stopped() {
  wait(WUNTRACED);
  return pid_ > 0;
}

void Child::resume() const {
  if (pid_ > 0) ::kill(pid_, SIGCONT);
}

void Child::kill() {
  if (pid_ > 0) ::kill(pid_, SIGKILL);
  wait(0);
}

bool Child::passed() {
  wait(0);
  return pid_ == 0 && WIFEXITED(status_) && WEXITSTATUS(status_) == 0;
}

bool Child::skipped() const { return WIFEXITED(status_) && WEXITSTATUS(status_) == kSkipStatus; }

void filter_system_calls(std::initializer_list<int> calls, std::uint32_t action, std::uint32_t otherwise) {
  std::vector<sock_filter> code{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr))};
  for (const int call : calls) {
    code.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, static_cast<std::uint32_t>(call), 0, 1));
    code.push_back(BPF_STMT(BPF_RET | BPF_K, action));
  }
  code.push_back(BPF_STMT(BPF_RET | BPF_K, otherwise));
  const sock_fprog program{static_cast<std::uint16_t>(code.size()), code.data()};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0) {
    Child::skip();
  }
}

void set_limit(int resource, std::uint64_t value) {
  rlimit limit{};
  getrlimit(resource, &limit);
  limit.rlim_cur = std::min<rlim_t>(value, limit.rlim_max);
  ASSERT_EQ(setrlimit(resource, &limit), 0);
}

bool cross_memory_attach_works() {
  const std::uint64_t word = 42;
  Child child([&] {
    if (PeerMemory(getppid(), {reinterpret_cast<std::uintptr_t>(&word), word}).probe() != 0) Child::skip();
  });
  return child.passed();
}

}  // namespace spindrift::shm::test
