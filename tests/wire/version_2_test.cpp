#include <fmt/format.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <numeric>

#include "crypto/keyring.h"
#include "transport/transport.h"

namespace spindrift {
namespace {

std::vector<std::byte> recorded(const std::string& name) {
  std::ifstream file(std::filesystem::path(__FILE__).parent_path() / "version_2_packets.txt");
  std::vector<std::byte> bytes;
  std::string current;
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with("  ")) current = line;
    for (std::size_t at = 2; current == name && line != name && at < line.size(); at += 2) {
      bytes.push_back(static_cast<std::byte>(std::stoi(line.substr(at, 2), nullptr, 16)));
    }
  }
  EXPECT_FALSE(bytes.empty()) << name;
  return bytes;
}

// The endpoint that the recorded packets were meant for.
class Addressee final : link::Sink {
 public:
  explicit Addressee(const Keyring* keyring = nullptr)
      : directory_({.incarnation = 0x0102030405060708,
                    .key_fingerprint = keyring != nullptr ? keyring->fingerprint() : std::uint16_t{0},
                    .max_packet_bytes = 1472,
                    .locators = {{.type = Locator::Type::kIpv4, .port = 1}}}),
        transport({.keyring = keyring}, directory_, *this, 1) {}

  // What the sink has been told.
  std::string take(const std::string& name) {
    transport.handle_datagram({recorded(name), kSecond}, kSecond);
    return std::exchange(events_, "");
  }

 private:
  bool on_fragment(link::PeerId /*peer*/, const link::Fragment& fragment) override {
    const auto text = [](ByteView bytes) {
      return std::string(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    };
    events_ += fmt::format("{}@{}={};", text(fragment.header), fragment.offset,
                           text({fragment.data, fragment.bytes}));
    return true;
  }
  void on_loan_returned(link::PeerId /*peer*/, link::Loan& /*loan*/, bool /*delivered*/) override {}
  void on_peer_failed(link::PeerId /*peer*/, link::PeerFailure /*failure*/) override { events_ += "gone"; }

  std::string events_;
  link::PeerDirectory directory_;

 public:
  transport::Transport transport;
};

TEST(Version2, AnAddressReadsAndWritesAlike) {
  const Address address = wire::decode_address(recorded("address")).value();
  EXPECT_EQ(address.incarnation, 0x1112131415161718U);
  EXPECT_EQ(address.host_hash, 0xaabbccddU);
  EXPECT_EQ(address.max_packet_bytes, 1472);
  ASSERT_EQ(address.locators.size(), 2U);
  EXPECT_EQ(to_string(address.locators[1]), "10.1.0.1:4791");
  EXPECT_TRUE(std::ranges::equal(wire::encode_address(address), recorded("address")));
}

TEST(Version2, AnotherVersionIsNamedInAnAddressAndDroppedInAPacket) {
  std::vector<std::byte> address = recorded("address");
  address[1] = std::byte{1};
  EXPECT_EQ(wire::decode_address(address).error().message,
            "the peer speaks wire version 1, and this build speaks 2");
  std::vector<std::byte> packet = recorded("first");
  packet[0] = std::byte{1};
  Addressee addressee;
  addressee.transport.handle_datagram({packet}, kSecond);
  EXPECT_EQ(addressee.transport.counters().malformed_packets, 1U);
}

TEST(Version2, AConversationIsUnderstood) {
  Addressee addressee;
  EXPECT_EQ(addressee.take("first"), "one@0=first;two@5000=second;far@8589934592=third;");
  EXPECT_EQ(addressee.take("first"), "");
  EXPECT_EQ(addressee.take("piece-1"), "");
  std::string joined = "cut@0=";
  for (int index = 0; index < 1030; ++index) joined += static_cast<char>(index * 7 % 251);
  EXPECT_EQ(addressee.take("piece-0"), joined + ";");

  addressee.take("ping");
  const auto burst = std::make_unique<Burst>();
  ASSERT_TRUE(addressee.transport.poll_transmit(kSecond, *burst));
  const auto pong =
      ByteReader({static_cast<std::byte*>(burst->pieces()[0].iov_base), burst->bytes()}).read<wire::Header>();
  EXPECT_TRUE(pong.flags == 1024 && pong.sequence == 1 && pong.destination == 0x1112131415161718U);
  EXPECT_EQ(to_string(burst->destination()), "10.1.0.1:4791");
  EXPECT_EQ(addressee.take("goodbye"), "gone");
}

TEST(Version2, AnAckHasItsFields) {
  const std::vector<std::byte> bytes = recorded("ack");
  wire::Packet packet;
  ASSERT_TRUE(wire::parse_packet(bytes, packet));
  const wire::AckHeader& ack = packet.ack.header;
  const wire::Receipt receipt = packet.ack.receipt(0);
  const std::vector<std::uint64_t> fields = {packet.header.rail,
                                             packet.header.path,
                                             packet.header.echo_path,
                                             ack.next_expected,
                                             ack.credit_bytes,
                                             ack.clock_ns,
                                             ack.senders,
                                             ack.needless_repairs,
                                             receipt.sequence,
                                             receipt.held_ns,
                                             receipt.attempt,
                                             receipt.flags,
                                             packet.ack.run(0).missing,
                                             packet.ack.run(0).arrived,
                                             ack.unread_ns,
                                             ack.direct_kib};
  EXPECT_EQ(fields,
            (std::vector<std::uint64_t>{1, 3, 9, 0x41, 65536, 777, 3, 2, 0x43, 1500, 1, 1, 2, 1, 555, 16}));
}

TEST(Version2, TrailersHold) {
  EXPECT_EQ(Addressee().take("checksummed"), "crc@0=checked;");
  crypto::Secret secret;
  std::iota(secret.begin(), secret.end(), 0);
  EXPECT_EQ(Addressee(crypto::make_keyring(secret).value().get()).take("sealed"), "key@0=secret;");
}

}  // namespace
}  // namespace spindrift
