#include <dirent.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "nccl/fixture.h"
#include "support/pattern.h"

namespace spindrift::test {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kLongBytes = 32 * kMiB;  // more than sockets hold
constexpr std::size_t kLongTransfers = 8;
// A protocol, and a number of lanes.
constexpr std::array kWays = {std::pair("SENDRECV", "1"), std::pair("RDMA", "1"), std::pair("RDMA", "2")};

// Another process, with a connection each way, that never posts a send or a receive.
class IdlePeer {
 public:
  explicit IdlePeer(Session& session) {
    std::array<int, 2> up{}, down{};
    if (pipe(up.data()) == 0 && pipe(down.data()) == 0) pid_ = fork();
    if (pid_ < 0) throw std::runtime_error("cannot fork");
    if (pid_ == 0) idle(down[0], up[1]);
    link = meet(*session.operator->(), up[0], down[1]);
    for (const int end : {up[0], up[1], down[0], down[1]}) close(end);
  }
  ~IdlePeer() {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }

  void send_signal(int signal) const {
    siginfo_t changed{};
    kill(pid_, signal);
    waitid(P_PID, pid_, &changed, WSTOPPED | WEXITED | WNOWAIT);
  }

  Link link;

 private:
  [[noreturn]] static void idle(int input, int output) try {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    const auto net = Net::load();
    meet(*net, input, output);
    for (;;) pause();
  } catch (...) {
    _exit(1);
  }

  static Link meet(Net& net, int input, int output) {
    NetHandle own{}, other{};
    void* listener = net.listen(0, own);
    const auto swap_handles = [&] {
      if (write(output, &own, sizeof own) < 0 || read(input, &other, sizeof other) < 0)
        throw std::runtime_error("no peer");
    };
    swap_handles();
    Link made;
    spin_until([&] {
      if (made.sender == nullptr) made.sender = net.connect(0, other);
      if (made.receiver == nullptr) made.receiver = net.accept(listener);
      return made.sender != nullptr && made.receiver != nullptr;
    });
    net.close_listener(listener);
    swap_handles();  // both are ready
    return made;
  }

  pid_t pid_ = -1;
};

// Any access after forbid() crashes the test, or fails a system call.
struct GuardedMemory {
  ~GuardedMemory() { munmap(bytes.data(), bytes.size()); }
  void forbid() const { mprotect(bytes.data(), bytes.size(), PROT_NONE); }

  // While another thread may be writing it.
  __attribute__((no_sanitize("thread"))) bool starts_with_one() const {
    return *static_cast<const volatile std::byte*>(bytes.data()) == std::byte{1};
  }

  static constexpr std::size_t kBytes = kLongTransfers * kLongBytes;
  ByteSpan bytes{static_cast<std::byte*>(
                     mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)),
                 kBytes};
};

std::string await_error(Session& session, void* request) {
  return error_of([&] { spin_until([&] { return session->test(request); }); });
}

int count_entries(const char* folder) {
  DIR* listing = opendir(folder);
  int count = 0;
  while (readdir(listing) != nullptr) ++count;
  closedir(listing);
  return count;
}

TEST(Failure, ASilentOrKilledPeerFailsTestButAnIdleOneDoesNot) {
  for (const auto& [protocol, signal] :
       {std::pair("SENDRECV", SIGSTOP), std::pair("RDMA", SIGSTOP), std::pair("RDMA", SIGKILL)}) {
    Session session({{"PROTOCOL", protocol}, {"FI_SPINDRIFT_PEER_TIMEOUT", "2s"}});
    const IdlePeer peer(session);
    const GuardedMemory memory;
    const NetBuffer buffer{memory.bytes.first(kMiB)};
    void* receive = session->receive(peer.link.receiver, {&buffer, 1});
    if (protocol[0] == 'S') std::this_thread::sleep_for(2500ms);
    EXPECT_FALSE(session->test(receive));

    peer.send_signal(signal);
    EXPECT_NE(error_of([&] {
                void* send = session->send(peer.link.sender, buffer);
                spin_until([&] { return session->test(send); });
              }),
              "");
    EXPECT_NE(await_error(session, receive), "");
    session.close(peer.link);
    EXPECT_TRUE(total(take_net_log(), "probes") > 0 || signal == SIGKILL);
  }
}

// A close that waited for the silent peer would warn, and take 10 s.
TEST(Failure, AbortDoesNotWaitForASilentPeer) {
  for (const auto& [protocol, lanes] : kWays) {
    Session session({{"PROTOCOL", protocol}, {"LANES", lanes}, {"FI_SPINDRIFT_PEER_TIMEOUT", "never"}});
    const IdlePeer peer(session);
    peer.send_signal(SIGSTOP);
    const GuardedMemory memory;
    const NetBuffer buffer{memory.bytes.first(20'000), 0,
                           session->register_memory(peer.link.sender, memory.bytes)};
    session->send(peer.link.sender, buffer);
    session->receive(peer.link.receiver, {&buffer, 1});
    const auto start = std::chrono::steady_clock::now();
    session->deregister(peer.link.sender, buffer.registration);
    session.close(peer.link);
    EXPECT_LT(std::chrono::steady_clock::now() - start, 5s);
  }
}

TEST(Failure, AbortInMidTransferNeverTouchesTheBuffersAgain) {
  for (const auto& [protocol, lanes] : kWays) {
    for (const bool sender_aborts : {true, false}) {
      Session session({{"PROTOCOL", protocol}, {"LANES", lanes}, {"FI_SPINDRIFT_PEER_TIMEOUT", "1s"}});
      const Link link = session.link();
      const GuardedMemory out, in;
      out.bytes.front() = std::byte{1};
      const NetBuffer source{out.bytes, 0, session->register_memory(link.sender, out.bytes)};
      const NetBuffer destination{in.bytes, 0, session->register_memory(link.receiver, in.bytes)};
      for (std::size_t at = 0; at < out.bytes.size(); at += kLongBytes) {
        const NetBuffer part{in.bytes.subspan(at, kLongBytes), 0, destination.registration};
        session->receive(link.receiver, {&part, 1});
        session->send(link.sender, {out.bytes.subspan(at, kLongBytes), 0, source.registration});
      }
      // Those may all finish during the abort, so each end also has a request that the other never matches.
      const NetBuffer unsent{in.bytes.last(kLongBytes), 1, destination.registration},
          unwanted{out.bytes.last(kLongBytes), 2, source.registration};
      void* receive = session->receive(link.receiver, {&unsent, 1});
      void* send = session->send(link.sender, unwanted);
      spin_until([&] { return session->test(send) || session->test(receive) || in.starts_with_one(); });

      const auto abort_sender = [&] { session->deregister(link.sender, source.registration), out.forbid(); };
      const auto abort_receiver = [&] {
        session->deregister(link.receiver, destination.registration), in.forbid();
      };
      sender_aborts ? abort_sender() : abort_receiver();
      EXPECT_NE(await_error(session, sender_aborts ? receive : send), "");
      sender_aborts ? abort_receiver() : abort_sender();
      const Link fresh = session.link();
      session.close(link);
      session.transfer(fresh, {100'000});
      session.close(fresh);
    }
  }
}

TEST(Failure, AbortOfWaitingReceivesLeavesOtherConnectionsAlone) {
  for (const char* protocol : kProtocols) {
    Session session({{"PROTOCOL", protocol}, {"FI_SPINDRIFT_PEER_TIMEOUT", "1s"}});
    const Link aborted = session.link(), other = session.link();
    const GuardedMemory in;
    const NetBuffer destination{in.bytes.first(50'000)};
    session->receive(aborted.receiver, {&destination, 1});
    session->close_receiver(aborted.receiver);
    in.forbid();
    std::vector<std::byte> late(destination.bytes.size());
    session->send(aborted.sender, {late});
    session.transfer(other, {50'000, 50'000});
    session->close_sender(aborted.sender);
    session.close(other);
  }
}

TEST(Failure, AReceiverLearnsThatItsSenderHasClosed) {
  for (const char* disabled : {"0", "1"}) {
    Session session({{"DISABLE_CLOSE_MESSAGE", disabled}, {"FI_SPINDRIFT_PEER_TIMEOUT", "1s"}});
    const Link link = session.link(true);
    const NetBuffer nothing;
    void* receive = session->receive(link.receiver, {&nothing, 1});
    session->close_sender(link.sender);
    EXPECT_TRUE(mentions(await_error(session, receive), "has closed the connection"));
    session->close_receiver(link.receiver);
    const std::string log = take_net_log();
    EXPECT_TRUE(
        mentions(log, disabled[0] == '1' ? "probes=1 close_messages=0" : "probes=0 close_messages=2"));
  }
}

TEST(Failure, AReceiveThatWasReportedEarlyWarnsWhenItsSenderIsGone) {
  if (!over_spindrift()) GTEST_SKIP() << "it needs automatic progress";
  Session session({{"PROTOCOL", "RDMA"},
                   {"EAGER_MAX_SIZE", "-1"},
                   {"EARLY_COMPLETION", "1"},
                   {"DISABLE_CLOSE_MESSAGE", "0"}});
  const Link link = session.link(true);
  std::vector<std::byte> in(1024);
  const NetBuffer destination{in};
  EXPECT_TRUE(session->test(session->receive(link.receiver, {&destination, 1}, true)));
  session->close_sender(link.sender);
  spin_until([] { return static_cast<bool>(mentions(take_net_log(), "will never get its data")); });
  session->close_receiver(link.receiver);
}

TEST(Failure, AListenerEndsWithItsCommunicator) {
  Session survivor(Variables{{"FI_SPINDRIFT_PEER_TIMEOUT", "1s"}});
  survivor.log_of({1});  // libfabric keeps what it opens as it starts
  const int descriptors = count_entries("/proc/self/fd");
  NetHandle handle{};
  void* listener = Net::load()->listen(0, handle);
  EXPECT_EQ(count_entries("/proc/self/fd"), descriptors);
  EXPECT_NE(error_of([&] { spin_until([&] { return survivor->connect(0, handle) != nullptr; }); }), "");
  EXPECT_TRUE(mentions(error_of([&] { survivor->accept(listener); }), "has ended"));
  survivor->close_listener(listener);
}

TEST(Process, LoadingAndUnloadingLeaksNoThreadOrDescriptor) {
  const auto cycle = [](int version) {
    Session session({{"PROTOCOL", kWays[version % 3].first}, {"LANES", kWays[version % 3].second}}, version);
    session.log_of({200'000});
    if (version < 11) return;
    NetHandle handle{};
    session->close_listener(session->listen(0, handle));
    EXPECT_EQ(session->connect(0, handle), nullptr);  // an attempt that NCCL gives up
  };
  std::thread([] {}).join();  // ThreadSanitizer starts its own with the first
  const int threads = count_entries("/proc/self/task");
  cycle(12);  // libfabric keeps what it opens as it starts
  const int descriptors = count_entries("/proc/self/fd");
  for (int version = 6; version <= 12; ++version) {
    cycle(version);
    EXPECT_EQ(count_entries("/proc/self/fd"), descriptors) << version;
    // A joined thread is listed a little longer.
    spin_until([&] { return count_entries("/proc/self/task") <= threads; });
  }
}

TEST(Process, ForkingInMidTransferIsSafe) {
  for (const auto& [protocol, lanes] : kWays) {
    Session session({{"PROTOCOL", protocol}, {"LANES", lanes}});
    const Link link = session.link(true);
    std::vector<std::byte> out = make_pattern(3 * kMiB, 1), in(out.size());
    const NetBuffer destination{in, 0, session->register_memory(link.receiver, in)};
    void* receive = session->receive(link.receiver, {&destination, 1});
    void* send = session->send(link.sender, {out});
    // That may be over before the fork, and this is not.
    std::vector<std::byte> late_out = make_pattern(100'000, 2), late_in(late_out.size());
    const NetBuffer late_destination{late_in, 1};
    void* late_receive = session->receive(link.receiver, {&late_destination, 1});
    for (const bool tidy : {false, true}) {
      if (const pid_t child = fork(); child > 0) {
        int status = -1;
        waitpid(child, &status, 0);
        EXPECT_EQ(status, 0);
        continue;
      }
      std::fill(out.begin(), out.end(), std::byte{0});
      if (!tidy) _exit(0);
      // As an interpreter's destructors do.
      session->deregister(link.receiver, destination.registration);
      session.close(link);
#if defined(__SANITIZE_ADDRESS__)
      _exit(0);  // all that was the parent's threads' would count as leaked
#endif
      std::exit(mentions(error_of([&] { session->send(link.sender, {}); }), "forked child") ? 0 : 1);
    }
    spin_until([&] { return session->test(receive); });
    spin_until([&] { return session->test(send); });
    void* late_send = session->send(link.sender, {late_out, 1});
    spin_until([&] { return session->test(late_receive); });
    spin_until([&] { return session->test(late_send); });
    EXPECT_TRUE(has_pattern(in, 1) && has_pattern(late_in, 2));
    session->deregister(link.receiver, destination.registration);
    session.close(link);
  }
}

}  // namespace
}  // namespace spindrift::test
