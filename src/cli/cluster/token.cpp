#include "cli/cluster/token.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "runtime/identity.h"

namespace spindrift::cli {

Result<std::string> token_for_listener(const std::string& given) {
  if (!given.empty()) return given;
  return runtime::random_word().map([](std::uint64_t word) { return fmt::format("{:016x}", word); });
}

std::string mistake_in_token(const std::string& token) {
  const bool is_plain =
      std::ranges::all_of(token, [](unsigned char letter) { return std::isalnum(letter) != 0; });
  return is_plain && token.size() >= 8 && token.size() <= kLongestTokenBytes
             ? ""
             : fmt::format("a token has 8 to {} letters and digits", kLongestTokenBytes);
}

bool is_same_token(std::string_view offered, std::string_view ours) {
  if (offered.size() != ours.size()) return false;
  int differences = 0;
  for (std::size_t index = 0; index < ours.size(); ++index) differences |= offered[index] ^ ours[index];
  return differences == 0;
}

}  // namespace spindrift::cli
