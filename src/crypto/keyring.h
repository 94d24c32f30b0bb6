#pragma once

#include <array>
#include <memory>

#include "base/cipher.h"
#include "base/result.h"

namespace spindrift::crypto {

using Secret = std::array<std::uint8_t, 32>;

// Its ciphers are AES-256-GCM, under keys that HMAC-SHA-256 derives from the secret.
Result<std::shared_ptr<const Keyring>> make_keyring(const Secret& secret);

}  // namespace spindrift::crypto
