#pragma once

#include <string>
#include <string_view>

#include "base/result.h"

// A listener serves only a caller who knows its token.
namespace spindrift::cli {

inline constexpr const char* kTokenVariable = "SPINDRIFT_TOKEN";
inline constexpr std::size_t kLongestTokenBytes = 32;

// The one that was given, or else a random one.
Result<std::string> token_for_listener(const std::string& given);

// Empty when it is fit for use.
std::string mistake_in_token(const std::string& token);

// In a time that does not tell how much of it was right.
bool is_same_token(std::string_view offered, std::string_view ours);

}  // namespace spindrift::cli
