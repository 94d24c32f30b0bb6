// What no lab device does, planted on a TAP device in a network namespace of the test's own.

#include <fcntl.h>
#include <gtest/gtest.h>
#include <linux/filter.h>
#include <linux/if_tun.h>
#include <linux/seccomp.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <thread>

#include "io/clock.h"
#include "io/xdp/data_path.h"
#include "io/xdp/filter.h"
#include "io/xdp/privileges.h"

namespace spindrift::io::xdp {
namespace {

class TapDevice : public testing::Test {
 protected:
  void SetUp() override {
    if (!check_host() || !Filter::check_kernel() || unshare(CLONE_NEWNET) != 0)
      GTEST_SKIP() << "needs root, and a kernel with AF_XDP";
    wire_ = FileDescriptor(open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC));
    if (!wire_.valid()) GTEST_SKIP() << "needs /dev/net/tun";
    ifreq request{};
    interface_.name.copy(request.ifr_name, IF_NAMESIZE - 1);
    request.ifr_flags = IFF_TAP | IFF_NO_PI;
    ASSERT_EQ(ioctl(wire_.get(), TUNSETIFF, &request), 0);
    request.ifr_flags = IFF_UP;
    ASSERT_EQ(ioctl(FileDescriptor(socket(AF_INET, SOCK_DGRAM, 0)).get(), SIOCSIFFLAGS, &request), 0);
    interface_.index = if_nametoindex(interface_.name.c_str());
  }

  void TearDown() override { setns(home_.get(), CLONE_NEWNET); }

  // Among what the device has sent since the last call.
  bool sent(std::string_view payload) const {
    std::array<char, 2048> frame{};
    for (ssize_t bytes = 0; (bytes = read(wire_.get(), frame.data(), frame.size())) > 0;) {
      if (std::string_view(frame.data(), bytes).ends_with(payload)) return true;
    }
    return false;
  }

  FileDescriptor home_{open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC)};
  FileDescriptor wire_;
  Interface interface_{
      .name = "tap0", .locator = {Locator::Type::kMac, 40000, {2, 0, 0, 0, 0, 1}}, .mtu = 1500};
};

// In a thread whose every sendto() fails so.
bool flush_failing_with(int error, Bypass& bypass) {
  std::array<sock_filter, 4> code{{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                                   BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_sendto, 0, 1),
                                   BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
                                   BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}};
  const sock_fprog program{code.size(), code.data()};
  bool finished = false;
  std::thread([&] {
    EXPECT_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), 0);
    finished = bypass.flush();
  }).join();
  return finished;
}

TEST_F(TapDevice, WhatABusyDeviceLeavesGoesWithTheNextFlush) {
  const auto ignore = [](std::string_view /*message*/) {};
  const auto bypass = open_data_path({.rails = {interface_}, .warn = ignore, .inform = ignore});
  ASSERT_TRUE(bypass) << bypass.error().message;
  constexpr std::string_view kPayload = "the tail of a message, long enough for a frame without padding";
  const auto burst = std::make_unique<Burst>();
  burst->reset({Locator::Type::kMac, 40000, {2, 0, 0, 0, 0, 2}}, 0, 0);
  burst->add_whole_packet(std::as_bytes(std::span(kPayload)));

  ASSERT_TRUE((*bypass)->send(*burst, now()));
  EXPECT_FALSE(flush_failing_with(EAGAIN, **bypass) || sent(kPayload));
  EXPECT_TRUE((*bypass)->flush() && sent(kPayload));

  ASSERT_TRUE((*bypass)->send(*burst, now()));
  EXPECT_TRUE(flush_failing_with(ENETDOWN, **bypass));  // nobody is to spin on a dead rail
}

TEST_F(TapDevice, ABondGetsOnlyGenericMode) {
  interface_.driver = "bonding";
  std::string note;
  EXPECT_FALSE(Filter::attach(interface_, 1, XdpMode::kCopy, note));
  const auto filter = Filter::attach(interface_, 1, XdpMode::kAuto, note);
  EXPECT_TRUE(filter && filter->generic && note.starts_with("a bond")) << note;
}

}  // namespace
}  // namespace spindrift::io::xdp
