#include "cli/cluster/token.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "cli/system/environment.h"
#include "runtime/identity.h"

namespace spindrift::cli {

Result<std::string> given_token() {
  constexpr std::size_t kShortestTokenBytes = 8;
  std::string token = value_of(current_environment(), kTokenVariable);
  const bool is_plain =
      std::ranges::all_of(token, [](unsigned char letter) { return std::isalnum(letter) != 0; });
  if (token.empty() ||
      (is_plain && token.size() >= kShortestTokenBytes && token.size() <= kLongestTokenBytes))
    return token;
  return fail(fmt::format("{} must have {} to {} letters and digits", kTokenVariable, kShortestTokenBytes,
                          kLongestTokenBytes));
}

Result<std::string> random_token() {
  return runtime::random_word().map([](std::uint64_t word) { return fmt::format("{:016x}", word); });
}

Result<std::string> token_for_listener() {
  const Result<std::string> given = given_token();
  return given && given->empty() ? random_token() : given;
}

bool is_same_token(std::string_view offered, std::string_view ours) {
  if (offered.size() != ours.size()) return false;
  int differences = 0;
  for (std::size_t index = 0; index < ours.size(); ++index) differences |= offered[index] ^ ours[index];
  return differences == 0;
}

}  // namespace spindrift::cli
