#pragma once

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "base/cipher.h"
#include "base/packets.h"
#include "transport/config.h"
#include "transport/replay_window.h"
#include "wire/packet.h"

namespace spindrift::transport {

// The keys in use with one peer. They can be derived again, so only the nonces outlast a pause.
struct Session {
  struct Key {
    std::uint64_t epoch = 0;
    std::unique_ptr<Cipher> cipher;
  };

  explicit Session(std::uint64_t opened_end) : replays(opened_end) {}

  Key sealing;
  std::array<Key, 2> opening;  // by the parity of the epoch, since packets of two can be on their way
  ReplayWindow replays;
};

// Fills in and checks the trailers of packets: a checksum, or the nonce and tag of their encryption.
class PacketGuard {
 public:
  // What open() has learnt. It changes no session until commit().
  struct Opened {
    ByteView sections;  // valid until the next call
    std::uint64_t nonce = 0;
    std::unique_ptr<Cipher> new_cipher;
  };

  explicit PacketGuard(const Config& config) : keyring_(config.keyring) {}

  // These take a burst whose packets end in blank trailers, and leave it pointing at finished copies.
  [[gnu::noinline]] void add_checksums(Burst& burst);
  [[gnu::noinline]] void seal(Burst& burst, Session& session, std::uint64_t& next_nonce);

  [[gnu::noinline]] static bool checksum_holds(ByteView packet);
  // Empty when it was altered, or sealed under another key. `session` may be null.
  [[gnu::noinline]] std::optional<Opened> open(const wire::Header& header, ByteView packet,
                                               const Session* session);
  // False when it is a replay.
  [[gnu::noinline]] static bool commit(Opened& opened, Session& session);

 private:
  template <typename Finish>
  void finish_copies(Burst& burst, const Finish& finish);
  std::unique_ptr<Cipher> derive(const wire::Header& header, std::uint64_t epoch) const;

  const Keyring* keyring_;
  std::vector<std::byte> outgoing_;
  std::vector<std::byte> incoming_;
};

}  // namespace spindrift::transport
