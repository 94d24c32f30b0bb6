#pragma once

#include <functional>

#include "crypto/keyring.h"
#include "crypto/libcrypto.h"

namespace spindrift::crypto {

// HMAC-SHA-256 under one secret. Any number of threads may call it at once.
using Hmac = std::function<Secret(ByteView text)>;

Hmac make_hmac(const Libcrypto& calls, const Secret& secret);

}  // namespace spindrift::crypto
