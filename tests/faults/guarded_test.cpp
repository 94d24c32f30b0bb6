// Buffers that fault, as under a garbage collector's barrier.

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstring>
#include <thread>

#include "faults/child.h"
#include "faults/steps.h"

namespace spindrift::test {
namespace {

// Its last page faults until the application's handler repairs that. One at a time, in a child.
class GuardedBuffer {
 public:
  explicit GuardedBuffer(const Bytes& content) {
    void* memory = mmap(nullptr, content.size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    bytes = {static_cast<std::byte*>(memory), content.size()};
    std::memcpy(memory, content.data(), content.size());
    const std::size_t page_bytes = getpagesize();
    guarded_page = &bytes[(content.size() - 1) / page_bytes * page_bytes];
    signal(SIGSEGV, [](int) {
      mprotect(guarded_page, 1, PROT_READ | PROT_WRITE);
      repaired = true;
    });
    must(mprotect(guarded_page, 1, PROT_NONE));
  }

  // With no call of ours, so that a fault can only come on the progress thread.
  static void await_repair() {
    for (int waited_ms = 0; !repaired; ++waited_ms) {
      must(waited_ms < kPatienceMs ? 0 : -FI_ETIMEDOUT);
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }

  ByteSpan bytes;

 private:
  static inline std::atomic<std::byte*> guarded_page = nullptr;
  static inline std::atomic<bool> repaired = false;
};

TEST_P(Carriers, AGuardedReceiveBufferFaultsIntoTheApplicationsHandler) {
  for (const std::size_t size : {std::size_t{4000}, kMiB}) {
    Child receiver([&](const Line& line) {
      const Node node;
      const GuardedBuffer buffer{Bytes(size)};
      must(fi_trecv(node.endpoint, buffer.bytes.data(), size, nullptr, FI_ADDR_UNSPEC, 1, 0, nullptr));
      line.put(node.name());
      GuardedBuffer::await_repair();
      node.next();
      line.put(has_pattern(buffer.bytes, 1));
      line.get<bool>();
    });
    const Node sender;
    const Bytes message = make_pattern(size, 1);
    send_with(*sender.endpoint, sender.insert(receiver.line().get<Name>()), message, 1, 0);
    sender.next();
    EXPECT_TRUE(receiver.line().get<bool>()) << size;
  }
}

TEST_P(Carriers, AGuardedSendBufferFaultsIntoItsOwnersHandler) {
  Child sender([](const Line& line) {
    const Node node;
    const GuardedBuffer buffer(make_pattern(kMiB, 1));
    send_with(*node.endpoint, node.insert(line.get<Name>()), buffer.bytes, 1, 0);
    GuardedBuffer::await_repair();
    node.next();
  });
  const Node receiver;
  Bytes message(kMiB);
  must(fi_trecv(receiver.endpoint, message.data(), kMiB, nullptr, FI_ADDR_UNSPEC, 1, 0, nullptr));
  sender.line().put(receiver.name());
  receiver.next();
  EXPECT_TRUE(has_pattern(message, 1));
  EXPECT_EQ(sender.wait_status(), 0);
}

}  // namespace
}  // namespace spindrift::test
