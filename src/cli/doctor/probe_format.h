#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/address.h"
#include "base/bytes.h"
#include "base/nanos.h"
#include "cli/cluster/token.h"

// What `spindrift doctor HOST` and its listener say to each other. The caller asks, and the listener answers
// each datagram at most once, with no more bytes, to the host that sent it. The structs are the wire layout.
namespace spindrift::cli::doctor {

inline constexpr std::uint16_t kDefaultPort = 7471;
inline constexpr std::size_t kMostPaths = 64;
inline constexpr std::size_t kQuestionBytes = 1000;  // padded, so that it is as long as any answer

enum class ProbeKind : std::uint8_t {
  // To the listener's known port, and answered to the port that they came from.
  kHello,
  kTally,
  kGoodbye,
  // From a path's port to an endpoint's port, and answered in the same way, as a job's packets are.
  kProbe,
  kSized,
  kFence,  // follows a sized one on its path: if it returns alone, that one was dropped
  kTrace,  // expires on the way
  // Answers
  kBusy,
  kWrongToken,
};

struct Header {
  static constexpr std::array<char, 8> kMagic = {'s', 'p', 'i', 'n', 'd', 'o', 'c', '1'};

  std::array<char, 8> magic = kMagic;
  std::uint64_t session = 0;  // random, from the caller
  ProbeKind kind = ProbeKind::kHello;
  std::uint8_t is_answer = 0;
  std::uint8_t rail = 0;  // of the listener
  std::uint8_t path = 0;
  std::uint32_t number = 0;
};

template <std::size_t kBytes>
using Text = std::array<char, kBytes>;

// Follows the header of a hello's answer.
struct Introduction {
  Locators rails;  // with the port that takes probes
  std::array<std::uint16_t, Locators::kMost> mtus{};
  std::uint8_t standby_rails = 0;  // a bit for each
  std::uint8_t wire_version = 0;
  std::uint16_t key_fingerprint = 0;
  std::uint32_t host_hash = 0;
  std::uint32_t has_errors = 0;
  Text<64> name{};
  Text<512> provider{};
  Text<256> findings{};  // the ids of the host's own
};

// Follows the header of a hello. Its session then stands for the token.
struct ProbeHello {
  Introduction caller;
  Text<kLongestTokenBytes> token{};
};

// Follows the header of a tally's answer.
struct Tally {
  Locators source;  // of the rail's probes, as the listener saw it
  std::array<std::uint16_t, kMostPaths> arrivals{};
};

// Follows the header of the kinds that take a path. The answer repeats it, with the last two filled in.
struct ProbeTiming {
  Nanos sent_at = 0;
  std::uint16_t answer_port = 0;
  std::uint16_t hops_left = 0;
  std::uint32_t held_ns = 0;
};

inline constexpr std::size_t kProbeBytes = sizeof(Header) + sizeof(ProbeTiming);
static_assert(sizeof(Header) + sizeof(ProbeHello) <= kQuestionBytes);

using Message = std::vector<std::byte>;

// Padded with zeros to `bytes`.
template <typename Body>
Message encode(const Header& header, const Body& body, std::size_t bytes = 0) {
  static_assert(std::has_unique_object_representations_v<Body>, "padding would leak memory");
  Message message(std::max(bytes, sizeof(header) + sizeof(body)));
  ByteWriter writer(message);
  writer.write(header);
  writer.write(body);
  return message;
}

// Nothing for a datagram that is not ours. Its rail and path are within the arrays above.
std::optional<Header> header_of(ByteView message);

template <typename Body>
std::optional<Body> body_of(ByteView message) {
  ByteReader reader(message);
  reader.take(sizeof(Header));
  const auto body = reader.read<Body>();
  return reader.ok() ? std::optional(body) : std::nullopt;
}

// Cut short where it does not fit.
void store(std::string_view text, std::span<char> field);
// Safe to print.
std::string text_of(std::span<const char> field);

// Of IP and UDP.
unsigned header_bytes(const Locator& locator);
// Below this, the transport cannot work.
unsigned least_mtu(const Locator& locator);

}  // namespace spindrift::cli::doctor
