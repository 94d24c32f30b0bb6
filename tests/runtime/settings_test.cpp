#include "runtime/settings.h"

#include <fmt/format.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <tuple>

#include "runtime/settings_table.h"

namespace spindrift::runtime {
namespace {

Result<Settings> parse_one(std::string_view entry) { return parse_settings({&entry, 1}); }

auto fields_of(const Settings& settings) {
  return std::tuple(settings.iface, settings.stats_dir, settings.paths, settings.eager_bytes,
                    settings.unexpected_bytes, settings.peer_timeout_ns, settings.offload,
                    settings.shared_memory, settings.shm_single_copy, settings.huge_pages, settings.checksums,
                    settings.dscp, settings.ports, settings.socket_buffer_bytes, settings.key_file);
}

TEST(Settings, StatedDefaultsAreTheRealOnes) {
  for (const SettingSpec& spec : setting_specs()) {
    if (spec.default_value.empty()) continue;
    const auto settings = parse_one(fmt::format("{}={}", spec.name, spec.default_value));
    EXPECT_TRUE(fields_of(settings.value()) == fields_of({})) << spec.name;
  }
}

TEST(Settings, EachFillsItsField) {
  const std::vector<std::string_view> environment = {"HOME=/",
                                                     "FI_SPINDRIFT_IFACE=fd00::/64",
                                                     "FI_SPINDRIFT_STATS_DIR=a=b",
                                                     "FI_SPINDRIFT_PATHS=1",
                                                     "FI_SPINDRIFT_EAGER_BYTES=1MiB",
                                                     "FI_SPINDRIFT_UNEXPECTED_BYTES=4.5g",
                                                     "FI_SPINDRIFT_PEER_TIMEOUT=2m",
                                                     "FI_SPINDRIFT_OFFLOAD=No",
                                                     "FI_SPINDRIFT_SHM=0",
                                                     "FI_SPINDRIFT_SHM_SINGLE_COPY=off",
                                                     "FI_EFA_USE_HUGE_PAGE=1",
                                                     "FI_SPINDRIFT_CHECKSUM=on",
                                                     "FI_SPINDRIFT_PORTS=4000-4100",
                                                     "FI_SPINDRIFT_DSCP=46",
                                                     "FI_SPINDRIFT_SOCKET_BUFFER_BYTES=208K",
                                                     "FI_SPINDRIFT_KEY_FILE=/key",
                                                     "FI_EFA_FORK_SAFE=1"};
  EXPECT_TRUE(fields_of(parse_settings(environment).value()) == fields_of({.iface = "fd00::/64",
                                                                           .stats_dir = "a=b",
                                                                           .paths = 1,
                                                                           .eager_bytes = kMiB,
                                                                           .unexpected_bytes = 4608 * kMiB,
                                                                           .peer_timeout_ns = 120 * kSecond,
                                                                           .offload = false,
                                                                           .shared_memory = false,
                                                                           .shm_single_copy = false,
                                                                           .huge_pages = true,
                                                                           .checksums = true,
                                                                           .dscp = 46,
                                                                           .ports = {4000, 4100},
                                                                           .socket_buffer_bytes = 208 * kKiB,
                                                                           .key_file = "/key"}));
  EXPECT_EQ(parse_one("FI_SPINDRIFT_PEER_TIMEOUT=never").value().peer_timeout_ns, kNever);
  EXPECT_EQ(parse_one("FI_SPINDRIFT_PEER_TIMEOUT=0.1s").value().peer_timeout_ns, 100 * kMillisecond);
  EXPECT_EQ(parse_one("FI_SPINDRIFT_EAGER_BYTES= 32 KB ").value().eager_bytes, 32'000U);
}

TEST(Settings, TheXdpBackendAllowsMorePaths) {
  std::vector<std::string_view> environment = {"FI_SPINDRIFT_PATHS=256", "FI_SPINDRIFT_BACKEND=XDP",
                                               "FI_SPINDRIFT_XDP_MODE=generic", "FI_SPINDRIFT_XDP_QUEUES=3"};
  const Settings settings = parse_settings(environment).value();
  EXPECT_TRUE(settings.xdp && settings.xdp_mode == io::XdpMode::kGeneric);
  EXPECT_TRUE(settings.paths == 256 && settings.xdp_queues == 3);
  environment[0] = "FI_SPINDRIFT_PATHS=257";
  EXPECT_FALSE(parse_settings(environment));
}

TEST(Settings, AMalformedValueIsNamedWithTheAcceptedOnes) {
  const std::pair<const char*, const char*> cases[] = {
      {"FI_SPINDRIFT_PATHS=0", "out of range; accepted: 1 to 64"},
      {"FI_SPINDRIFT_PATHS=65", "out of range"},
      {"FI_SPINDRIFT_PATHS=-1", "out of range"},
      {"FI_SPINDRIFT_PATHS=1.5", "not a whole number"},
      {"FI_SPINDRIFT_PATHS=", "not a number"},
      {"FI_SPINDRIFT_PATHS=nan", "not a number"},
      {"FI_SPINDRIFT_EAGER_BYTES=1048577", "out of range"},
      {"FI_SPINDRIFT_EAGER_BYTES=8x", "unknown unit"},
      {"FI_SPINDRIFT_UNEXPECTED_BYTES=99999999999999999999999G", "out of range"},
      {"FI_SPINDRIFT_PEER_TIMEOUT=30", "the unit is missing"},
      {"FI_SPINDRIFT_SHM=maybe", "neither on nor off"},
      {"FI_EFA_FORK_SAFE=2", "neither on nor off"},
      {"FI_SPINDRIFT_PORTS=4000", "not a range"},
      {"FI_SPINDRIFT_PORTS=4000-4000", "out of range"},
      {"FI_SPINDRIFT_PORTS=0-9", "out of range"},
      {"FI_SPINDRIFT_PORTS=9-65536", "out of range"},
      {"FI_SPINDRIFT_XDP_MODE=native", "no such mode; accepted: auto, zero-copy"},
      {"FI_SPINDRIFT_XDP_QUEUES=0", "out of range"},
      {"FI_SPINDRIFT_BACKEND=tcp", "no such backend"},
      {"FI_SPINDRIFT_KEY_FILE=", "no file is named"},
  };
  for (const auto& [entry, reason] : cases) {
    const auto settings = parse_one(entry);
    ASSERT_FALSE(settings) << entry;
    EXPECT_TRUE(settings.error().message.starts_with(fmt::format("{}: {}", entry, reason)))
        << settings.error().message;
  }
}

TEST(Settings, AnUnknownNameGetsTheNearestKnownOne) {
  const std::vector<std::string_view> environment = {"FI_SPINDRIFT_IFCAE=lo", "FI_SPINDRIFT_EAGER=1",
                                                     "FI_SPINDRIFT_SHM=1", "FI_EFA_OTHER=1"};
  const std::vector<std::string> warnings = unknown_setting_warnings(environment);
  ASSERT_EQ(warnings.size(), 2U);
  EXPECT_EQ(warnings[0],
            "FI_SPINDRIFT_IFCAE is not a setting, and is ignored; did you mean FI_SPINDRIFT_IFACE?");
  EXPECT_TRUE(warnings[1].ends_with("FI_SPINDRIFT_EAGER_BYTES?")) << warnings[1];
}

TEST(Settings, TheFolderForCountersIsMadeOrRefusedUpFront) {
  const std::filesystem::path root = fmt::format("{}settings-{}", testing::TempDir(), getpid());
  setenv("FI_SPINDRIFT_STATS_DIR", (root / "a/b").c_str(), 1);
  EXPECT_TRUE(load_settings());
  EXPECT_TRUE(std::filesystem::is_directory(root / "a/b"));

  std::ofstream(root / "file") << "in the way";
  setenv("FI_SPINDRIFT_STATS_DIR", (root / "file").c_str(), 1);
  const auto refused = load_settings();
  unsetenv("FI_SPINDRIFT_STATS_DIR");
  std::filesystem::remove_all(root);
  ASSERT_FALSE(refused);
  EXPECT_TRUE(refused.error().message.starts_with("FI_SPINDRIFT_STATS_DIR=" + (root / "file").string()));
}

TEST(Settings, AJobFolderThatThisHostLacksIsNotMade) {
  const std::string folder = fmt::format("{}absent-{}", testing::TempDir(), getpid());
  for (const char* name : {"FI_SPINDRIFT_STATS_DIR", "SPINDRIFT_RUN"}) setenv(name, folder.c_str(), 1);
  EXPECT_EQ(load_settings().value().stats_dir, "");
  EXPECT_FALSE(std::filesystem::exists(folder));
  for (const char* name : {"FI_SPINDRIFT_STATS_DIR", "SPINDRIFT_RUN"}) unsetenv(name);
}

TEST(Settings, TheManualHasExactlyTheTablesRows) {
  std::string documented;
  std::ifstream manual(std::filesystem::path(__FILE__).parent_path() / "../../docs/settings.md");
  for (std::string line; std::getline(manual, line);) {
    if (line.starts_with("| `FI_")) documented += line + '\n';
  }
  std::string expected;
  for (const SettingSpec& spec : setting_specs()) {
    expected +=
        fmt::format("| `{}` | {} | {} | {} |\n", spec.name,
                    spec.default_value.empty() ? "unset" : spec.default_value, spec.accepted, spec.help);
  }
  EXPECT_EQ(documented, expected);
}

}  // namespace
}  // namespace spindrift::runtime
