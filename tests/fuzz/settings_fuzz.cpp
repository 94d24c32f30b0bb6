// What a user types: the environment, with its entries parted by zero bytes, and a key file.

#include <algorithm>
#include <cctype>

#include "crypto/key_file.h"
#include "fuzz/fuzz.h"
#include "runtime/settings_table.h"

namespace spindrift::fuzz {

// An entry that starts with a control character is a value for the setting of that number, which spares the
// fuzzer the spelling.
std::vector<std::string> entries_of(std::string_view text) {
  std::vector<std::string> entries;
  while (!text.empty()) {
    std::string& entry = entries.emplace_back(text.substr(0, text.find('\0')));
    text.remove_prefix(std::min(entry.size() + 1, text.size()));
    const std::size_t number = static_cast<unsigned char>(entry[0]) - std::size_t{1};
    if (number < runtime::setting_specs().size()) {
      entry.replace(0, 1, std::string(runtime::setting_specs()[number].name) + '=');
    }
  }
  return entries;
}

void check_environment(std::string_view text) {
  const std::vector<std::string> entries = entries_of(text);
  const std::vector<std::string_view> environment(entries.begin(), entries.end());
  for (const std::string& warning : runtime::unknown_setting_warnings(environment)) {
    require(warning.starts_with(runtime::kSettingPrefix), "a warning names the variable");
  }
  const Result<runtime::Settings> settings = runtime::parse_settings(environment);
  if (!settings) {
    const std::string& message = settings.error().message;
    return require(message.starts_with("FI_") && message.find("; accepted: ") != std::string::npos &&
                       message.find('\n') == std::string::npos,
                   "an error is one line, with the setting and what it accepts");
  }
  require(settings->paths >= 1 && settings->paths <= 64 && settings->eager_bytes <= kMiB &&
              settings->unexpected_bytes <= kMiB * kMiB && settings->peer_timeout_ns >= 100 * kMillisecond &&
              settings->socket_buffer_bytes >= 64 * kKiB && settings->socket_buffer_bytes <= 512 * kMiB &&
              (settings->ports == io::PortRange() || settings->ports.first < settings->ports.last),
          "accepted values are within their ranges");
  const bool names_a_key = std::ranges::any_of(
      environment, [](std::string_view entry) { return entry.starts_with("FI_SPINDRIFT_KEY_FILE="); });
  require(!names_a_key || !settings->key_file.empty(), "asking for a key never means clear text");
}

void check_key(std::string_view text) {
  const Result<crypto::Secret> secret = crypto::parse_key(text);
  if (!secret) return require(!secret.error().message.empty(), "a refused key has a reason");
  std::string digits;
  for (const std::uint8_t byte : *secret)
    digits += {"0123456789abcdef"[byte / 16], "0123456789abcdef"[byte % 16]};
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  require(!std::ranges::search(text, digits, {}, lower).empty(), "the key is the one in the file");
}

void parse_as_settings_and_key(ByteView input) {
  const std::string_view text(reinterpret_cast<const char*>(input.data()), input.size());
  check_environment(text);
  check_key(text);
  // And as the rest of a file that starts well.
  check_key("spindrift-key-1 " + std::string(56, 'c') + std::string(text));
}

}  // namespace spindrift::fuzz

SPINDRIFT_FUZZ_TARGET(spindrift::fuzz::parse_as_settings_and_key);
