#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/info/devices.h"
#include "cli/info/software.h"
#include "cli/system/environment.h"
#include "runtime/settings_table.h"

namespace spindrift::cli::info {

struct Setting {
  runtime::SettingSpec spec;
  std::optional<std::string> given;  // in the environment
  std::string mistake;               // empty when a rank would accept it
};

// What a rank that started here, with our environment, would find.
struct Host {
  std::string name;
  std::string kernel;
  std::string machine;
  unsigned cpus = 1;
  Environment environment;
  std::vector<Setting> settings;
  runtime::Settings in_effect;  // a mistaken one has its default
  Words unknown_settings;       // a line about each
  std::vector<NetworkDevice> devices;
  Result<std::vector<io::Interface>> rails;  // of the domain that is offered first
  Software software;
};

Result<Host> survey_host();

}  // namespace spindrift::cli::info
