#include "runtime/settings.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "crypto/key_file.h"
#include "runtime/log.h"
#include "runtime/settings_table.h"

namespace spindrift::runtime {
namespace {

// Finding out at close would lose the counters of a whole job. The result is absolute, since the application
// may change its working directory.
Result<std::string> prepare_stats_dir(const std::string& given) {
  std::error_code error;
  // `spindrift run` collects counters in a folder of its own, and could not remove one made on another host.
  const char* job_folder = std::getenv("SPINDRIFT_RUN");
  if (job_folder != nullptr && given == job_folder && !std::filesystem::exists(given, error)) return "";

  const std::filesystem::path folder = std::filesystem::absolute(given, error);
  if (!error) std::filesystem::create_directories(folder, error);
  if (!error && faccessat(AT_FDCWD, folder.c_str(), W_OK | X_OK, AT_EACCESS) != 0) {
    error.assign(errno, std::generic_category());
  }
  if (!error) return folder.string();
  return fail(fmt::format("FI_SPINDRIFT_STATS_DIR={}: {}; accepted: a folder that can be made and written",
                          given, error.message()));
}

Result<Settings> with_key(Settings settings) {
  if (settings.key_file.empty()) return settings;
  auto keyring = crypto::read_key_file(settings.key_file).and_then(crypto::make_keyring);
  if (!keyring) {
    return fail(fmt::format("FI_SPINDRIFT_KEY_FILE={}: {}; accepted: {}", settings.key_file,
                            keyring.error().message, kAcceptedKeyFile));
  }
  settings.keyring = std::move(*keyring);
  return settings;
}

}  // namespace

Result<Settings> load_settings() {
  std::vector<std::string_view> environment;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry)
    environment.emplace_back(*entry);

  static std::atomic_flag warned;
  if (const auto warnings = unknown_setting_warnings(environment);
      !warnings.empty() && !warned.test_and_set()) {
    for (const std::string& warning : warnings) warn(warning);
  }

  Result<Settings> settings = parse_settings(environment).and_then(with_key);
  if (!settings || settings->stats_dir.empty()) return settings;
  return prepare_stats_dir(settings->stats_dir).map([&](std::string folder) {
    settings->stats_dir = std::move(folder);
    return *settings;
  });
}

}  // namespace spindrift::runtime
