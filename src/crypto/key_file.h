#pragma once

#include <string>
#include <string_view>

#include "base/result.h"
#include "crypto/keyring.h"

namespace spindrift::crypto {

// A key file is one line: "spindrift-key-1", a space, and 64 hexadecimal digits. No error quotes its content.
Result<Secret> parse_key(std::string_view text);

// Refuses a file that all users can read, or that others can change.
Result<Secret> read_key_file(const std::string& path);

// With a fresh key, for its owner alone. It never replaces a file.
Result<> create_key_file(const std::string& path);

}  // namespace spindrift::crypto
