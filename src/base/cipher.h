#pragma once

// What the transport needs of a cryptographic library.

#include <array>
#include <cstdint>
#include <memory>

#include "base/bytes.h"

namespace spindrift {

// Authenticated encryption under one key. A nonce must never seal twice.
class Cipher {
 public:
  using Tag = std::array<std::byte, 16>;

  virtual ~Cipher() = default;

  // `clear` is authenticated, and stays readable.
  virtual Tag seal(std::uint64_t nonce, ByteView clear, ByteSpan text) = 0;
  // False when anything was altered, and `text` is then worthless.
  virtual bool open(std::uint64_t nonce, ByteView clear, ByteView sealed, const Tag& tag, ByteSpan text) = 0;
};

// The secret that the endpoints of a job share.
class Keyring {
 public:
  virtual ~Keyring() = default;

  // The same context gives the same key on every host, and any other an unrelated one.
  virtual std::unique_ptr<Cipher> derive(ByteView context) const = 0;
  // Public, and never zero.
  virtual std::uint16_t fingerprint() const = 0;
};

}  // namespace spindrift
