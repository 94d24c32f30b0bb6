#include "io/xdp/frame.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "support/pattern.h"

namespace spindrift::io::xdp {
namespace {

using enum Locator::Type;

std::vector<std::byte> frame_of(Locator::Type type, std::vector<std::byte> payload) {
  const FrameAddresses addresses{.next_hop = {2, 0, 0, 0, 0, 1},
                                 .own_mac = {2, 0, 0, 0, 0, 2},
                                 .source = {type, 49152, {10, 0, 0, 1}},
                                 .destination = {type, 4791, {10, 0, 0, 2}}};
  const std::size_t half = payload.size() / 2;
  const std::array<iovec, 2> pieces{{{payload.data(), half}, {payload.data() + half, payload.size() - half}}};
  std::vector<std::byte> frame(4096, std::byte{0xee});
  frame.resize(write_frame(addresses, pieces, frame.data()));
  return frame;
}

// RFC 1071, a byte at a time.
unsigned plain_sum(ByteView bytes, unsigned sum = 0) {
  for (std::size_t at = 0; at < bytes.size(); ++at)
    sum += std::to_integer<unsigned>(bytes[at]) << (at % 2 == 0 ? 8 : 0);
  while (sum > 0xffff) sum = (sum & 0xffff) + (sum >> 16);
  return sum;
}

TEST(Frames, ChecksumsHoldAtEveryLength) {
  for (const auto& [type, address_bytes] : {std::pair(kIpv4, 8), {kIpv6, 32}, {kMac, 0}}) {
    for (unsigned bytes = 30; bytes < 3800; bytes += bytes < 100 ? 1 : 77) {
      const auto payload = test::make_pattern(bytes, bytes);
      const auto frame = frame_of(type, payload);
      const ByteView summed =
          ByteView(frame).subspan(udp_offset(type) - address_bytes, address_bytes + 8 + bytes);
      ASSERT_EQ(plain_sum(summed, 17 + 8 + bytes), 0xffff) << bytes;
      ASSERT_TRUE(type != kIpv4 || plain_sum(ByteView(frame).subspan(kEthernetBytes, 20)) == 0xffff);
      ASSERT_GE(frame.size(), 60U);
      ASSERT_TRUE(std::ranges::equal(read_frame(type, frame).value().bytes, payload));
    }
  }
}

TEST(Frames, DamageAndTruncationAreRefused) {
  for (const Locator::Type type : {kIpv4, kIpv6, kMac}) {
    auto frame = frame_of(type, test::make_pattern(101, 1));
    // Nothing covers the first 8 bytes of an IPv6 header.
    for (std::size_t at = kEthernetBytes + (type == kIpv6 ? 8 : 0); at < frame.size(); ++at) {
      frame[at] ^= std::byte{0x10};
      EXPECT_FALSE(read_frame(type, frame)) << at;
      frame[at] ^= std::byte{0x10};
    }
    for (std::size_t size = 0; size < frame.size(); ++size)
      EXPECT_FALSE(read_frame(type, std::vector(frame.data(), frame.data() + size))) << size;
  }
}

TEST(Frames, ACongestionMarkIsSeen) {
  auto frame = frame_of(kIpv6, test::make_pattern(40, 1));
  EXPECT_FALSE(read_frame(kIpv6, frame).value().marked);
  frame[kEthernetBytes + 1] |= std::byte{0x10};
  EXPECT_TRUE(read_frame(kIpv6, frame).value().marked);

  // Raising ECT(0) to CE adds one to the header's sum, and this identification takes it off again.
  frame = frame_of(kIpv4, test::make_pattern(40, 1));
  EXPECT_FALSE(read_frame(kIpv4, frame).value().marked);
  frame[kEthernetBytes + 1] |= std::byte{1};
  frame[kEthernetBytes + 4] = std::byte{0xff};
  frame[kEthernetBytes + 5] = std::byte{0xfe};
  EXPECT_TRUE(read_frame(kIpv4, frame).value().marked);
}

}  // namespace
}  // namespace spindrift::io::xdp
