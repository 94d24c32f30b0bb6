#pragma once

#include <string>
#include <string_view>

#include "base/result.h"

// A listener serves only a caller who knows its token. No flag takes one, since every user of a host can read
// command lines.
namespace spindrift::cli {

inline constexpr const char* kTokenVariable = "SPINDRIFT_TOKEN";
inline constexpr std::size_t kLongestTokenBytes = 32;

// From the environment; empty when it has none.
Result<std::string> given_token();
Result<std::string> random_token();
// The given one, or else a random one.
Result<std::string> token_for_listener();

// In a time that does not tell how much of it was right.
bool is_same_token(std::string_view offered, std::string_view ours);

}  // namespace spindrift::cli
