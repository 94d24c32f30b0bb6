#include "cli/info/host.h"

#include <fmt/format.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>

#include "cli/run/job.h"
#include "cli/run/preflight.h"

namespace spindrift::cli::info {
namespace {

// A rank would make the folder, but a survey leaves nothing behind.
Result<> check_stats_folder(const Setting& setting) {
  if (setting.given->empty()) return {};
  Path nearest = std::filesystem::absolute(*setting.given);
  while (access(nearest.c_str(), F_OK) != 0 && nearest.has_relative_path()) nearest = nearest.parent_path();
  if (access((nearest / ".").c_str(), W_OK | X_OK) == 0) return {};
  const Error cause = fail_with_errno(fmt::format("{}={}", setting.spec.name, *setting.given)).value();
  return fail(fmt::format("{}; accepted: {}", cause.message, setting.spec.accepted));
}

// One at a time, since a rank stops at the first mistake and we want them all.
void read_settings(Host& host) {
  Environment accepted;
  for (const runtime::SettingSpec& spec : runtime::setting_specs()) {
    Setting& setting = host.settings.emplace_back(Setting{.spec = spec});
    const auto given = host.environment.find(std::string(spec.name));
    if (given == host.environment.end()) continue;
    setting.given = given->second;
    Environment with_it = accepted;
    with_it.insert(*given);
    if (spec.name == kStatsVariable) {
      if (const Result<> valid = check_stats_folder(setting); !valid) setting.mistake = valid.error().message;
    } else if (const auto parsed = settings_of(with_it)) {
      host.in_effect = *parsed;
      accepted = with_it;
    } else {
      setting.mistake = parsed.error().message;
    }
  }
  std::vector<std::string_view> names;
  for (const auto& [name, value] : host.environment) names.emplace_back(name);
  host.unknown_settings = runtime::unknown_setting_warnings(names);
}

}  // namespace

Result<Host> survey_host() {
  auto devices = list_devices();
  if (!devices) return tl::unexpected(devices.error());
  utsname system{};
  uname(&system);
  Host host{.name = system.nodename,
            .kernel = system.release,
            .machine = system.machine,
            .cpus = static_cast<unsigned>(std::max(sysconf(_SC_NPROCESSORS_ONLN), 1L)),
            .environment = current_environment(),
            .devices = std::move(*devices)};
  read_settings(host);
  host.rails = io::usable_interfaces(host.in_effect.iface, host.in_effect.xdp)
                   .map([&](std::vector<io::Interface> ranked) {
                     return io::bond_interfaces(std::move(ranked), host.in_effect.iface.empty());
                   });
  host.software = find_software(host.environment);
  return host;
}

}  // namespace spindrift::cli::info
