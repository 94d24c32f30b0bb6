// Living in someone else's process: forks, exits and signals.

#include <fmt/format.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "base/file_descriptor.h"
#include "provider/node.h"

namespace spindrift::test {
namespace {

// Reads the peer's name from a pipe, sends, and exits without closing anything.
// NOLINTNEXTLINE(bugprone-exception-escape): a failure must end the child, and not run the parent's tests
[[noreturn]] void inject_and_exit(int names, std::uint64_t count) noexcept {
  const Node sender;
  Name peer{};
  must(read(names, peer.data(), peer.size()));
  sender.insert(peer);
  for (std::uint64_t number = 0; number < count; ++number) {
    post([&] { return fi_inject(sender.endpoint, &number, sizeof number, 0); });
  }
  std::exit(0);
}

TEST_P(Carriers, AnEndpointLeftOpenAtExitDeliversAndWritesItsCounters) {
  const std::filesystem::path folder = fmt::format("{}counters-{}", testing::TempDir(), getpid());
  setenv("FI_SPINDRIFT_STATS_DIR", folder.c_str(), 1);
  constexpr std::uint64_t kCount = 1000;
  std::array<int, 2> ends{};
  must(pipe(ends.data()));
  const FileDescriptor reading(ends[0]);
  const FileDescriptor writing(ends[1]);
  // Before there is a second thread, whose memory LeakSanitizer would miss in the child.
  const pid_t child = fork();
  must(child);
  if (child == 0) {
    close(writing.get());
    inject_and_exit(reading.get(), kCount);
  }

  unsetenv("FI_SPINDRIFT_STATS_DIR");
  const Node receiver;
  must(write(writing.get(), receiver.name().data(), sizeof(Name)));
  int status = -1;
  must(waitpid(child, &status, 0));
  EXPECT_EQ(status, 0);
  EXPECT_EQ(std::filesystem::remove_all(folder), 2U) << "the folder and the child's file";

  for (std::uint64_t number = 0; number < kCount; ++number) {
    std::uint64_t received = 0;
    must(fi_recv(receiver.endpoint, &received, sizeof received, nullptr, FI_ADDR_UNSPEC, nullptr));
    receiver.next();
    ASSERT_EQ(received, number);
  }
}

TEST_P(Carriers, AForkedChildCanCloseEverythingWithoutHarm) {
  auto pair = std::make_unique<Pair>();
  const auto exchange = [&] {
    must(fi_recv(pair->right.endpoint, nullptr, 0, nullptr, 0, &pair));
    must(fi_inject(pair->left.endpoint, "", 0, 0));
    EXPECT_EQ(pair->right.next().op_context, &pair);
  };
  exchange();
  EXPECT_EXIT((pair.reset(), _exit(HasFailure() ? 1 : 0)), testing::ExitedWithCode(0), "");
  exchange();
}

[[noreturn]] void exit_from_a_handler_while_polling() {
  const Node node;
  std::signal(SIGALRM, [](int) { std::exit(0); });  // NOLINT(bugprone-signal-handler): applications do it
  const itimerval soon{.it_value = {.tv_usec = 20'000}};
  setitimer(ITIMER_REAL, &soon, nullptr);
  for (;;) node.idle();
}

TEST_F(Provider, ExitFromASignalHandlerDoesNotHang) {
  EXPECT_EXIT(exit_from_a_handler_while_polling(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace spindrift::test
