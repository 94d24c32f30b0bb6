// Keys, from the file to the wire.

#include <dlfcn.h>

#include <algorithm>

#include "faults/child.h"
#include "faults/inspection.h"
#include "faults/steps.h"
#include "faults/tap.h"
#include "wire/packet.h"

namespace spindrift::test {
namespace {

class Keys : public Provider {
 protected:
  Keys() { setenv("FI_SPINDRIFT_SHM", "off", 1); }

  Scratch scratch;
};

// How many of the packets of a transfer hold a sample of its bytes, or its tag.
std::size_t revealing_packets() {
  constexpr std::uint64_t kSequence = 0x5eed'1234'5678'9abc;
  constexpr std::size_t kBytes = 100'000;
  const TappedPair pair;
  pass_message(pair.left, 0, pair.right, kSequence, kBytes);
  const auto text_of = [](ByteView bytes) {
    return std::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  };
  const Bytes sent = make_pattern(kBytes, kSequence);
  std::vector<std::string_view> samples = {text_of(std::as_bytes(std::span(&kSequence, 1)))};
  for (std::size_t offset = 0; offset < kBytes; offset += 2000)
    samples.push_back(text_of(sent).substr(offset, 8));
  const std::vector<Bytes> packets = pair.to_right.recording();
  EXPECT_GT(packets.size(), 10U);
  return std::ranges::count_if(packets, [&](const Bytes& packet) {
    return std::ranges::any_of(samples,
                               [&](auto sample) { return text_of(packet).find(sample) != sample.npos; });
  });
}

TEST_F(Keys, HideThePayloadAndTheTag) {
  EXPECT_GT(revealing_packets(), 10U);
  scratch.use_key('1');
  EXPECT_EQ(revealing_packets(), 0U);
}

TEST_F(Keys, APeerWithAnotherOrNoneIsRefusedByName) {
  const Node clear;
  scratch.use_key('1');
  const Node keyed;
  scratch.use_key('2');
  const Node other;
  for (const auto& [node, peer, cause] :
       {std::tuple(&keyed, &other, " uses a different key"), std::tuple(&keyed, &clear, " has no key"),
        std::tuple(&clear, &keyed, " uses a key")}) {
    testing::internal::CaptureStderr();
    EXPECT_EQ(node->insert(peer->name()), FI_ADDR_NOTAVAIL);
    const std::string said = testing::internal::GetCapturedStderr();
    EXPECT_NE(said.find(to_string(decode(peer->name()).locators[0]) + cause), std::string::npos) << said;
  }
}

// OpenSSL then frees its state in an exit handler, before the provider has sent its last packet.
void use_openssl() {
  void* library = dlopen("libcrypto.so.3", RTLD_NOW);
  must(library == nullptr ? -FI_ENOENT : 0);
  std::array<unsigned char, 32> bytes{};
  const auto random_bytes = reinterpret_cast<int (*)(unsigned char*, int)>(dlsym(library, "RAND_bytes"));
  must(random_bytes(bytes.data(), bytes.size()) - 1);
}

class KeysAtExit : public Keys, public testing::WithParamInterface<bool> {};
INSTANTIATE_TEST_SUITE_P(, KeysAtExit, testing::Bool(),
                         [](const auto& first) { return first.param ? "openssl_first" : "provider_first"; });

// Nothing is answered until the exit handlers have run, so a key is first derived after them.
TEST_P(KeysAtExit, AProcessThatUsesOpenSslItselfStillDelivers) {
  scratch.use_key('1');
  static const Line* parent = nullptr;
  Child sender([](const Line& line) {
    parent = &line;
    std::atexit([] { parent->put(true); });
    if (GetParam()) use_openssl();
    const Node node;
    use_openssl();
    must(fi_inject(node.endpoint, make_pattern(100, 1).data(), 100, node.insert(line.get<Name>())));
    std::exit(0);
  });
  const Node receiver;
  Tap tap(receiver.name());
  tap.set_filter([](Bytes&) { return false; });
  sender.line().put(tap.name());
  sender.line().get<bool>();
  tap.set_filter(nullptr);

  Bytes received(100);
  must(fi_recv(receiver.endpoint, received.data(), received.size(), nullptr, FI_ADDR_UNSPEC, &received));
  receiver.next();
  EXPECT_TRUE(has_pattern(received, 1));
  EXPECT_EQ(sender.wait_status(), 0);
  // It got as far as its goodbye.
  EXPECT_TRUE(std::ranges::any_of(tap.recording(), [](const Bytes& packet) {
    return ByteReader(packet).read<wire::Header>().has(wire::kClosing);
  }));
}

}  // namespace
}  // namespace spindrift::test
