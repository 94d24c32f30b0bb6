#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "runtime/settings.h"

namespace spindrift::runtime {

inline constexpr std::string_view kSettingPrefix = "FI_SPINDRIFT_";
inline constexpr std::string_view kAcceptedKeyFile = "a private file from `spindrift keygen`";

struct SettingSpec {
  std::string_view name;           // of the environment variable
  std::string_view default_value;  // empty when the default is to leave it unset
  std::string_view accepted;
  std::string_view help;
  Result<> (*parse)(std::string_view value,
                    Settings& settings);  // the error says what is wrong with the value
};

std::span<const SettingSpec> setting_specs();

// "NAME=VALUE" entries.
using Environment = std::span<const std::string_view>;

Result<Settings> parse_settings(Environment environment);

// One line for each name that has our prefix and is no setting.
std::vector<std::string> unknown_setting_warnings(Environment environment);

}  // namespace spindrift::runtime
