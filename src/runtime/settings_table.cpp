#include "runtime/settings_table.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "base/edit_distance.h"
#include "base/quantity.h"

namespace spindrift::runtime {
namespace {

std::string in_lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lower;
}

template <typename Whole>
Result<> set_within(const Result<double>& parsed, Whole least, Whole most, Whole& setting) {
  return rounded_within(parsed, least, most).map([&](Whole value) { setting = value; });
}

Result<> parse_switch(std::string_view value, bool& setting) {
  const std::string word = in_lower_case(value);
  setting = word == "1" || word == "on" || word == "yes" || word == "true";
  if (setting || word == "0" || word == "off" || word == "no" || word == "false") return {};
  return fail("neither on nor off");
}

Result<> parse_ports(std::string_view value, io::PortRange& ports) {
  const std::size_t dash = value.find('-');
  if (dash == std::string_view::npos) return fail("not a range");
  return set_within<std::uint16_t>(parse_count(value.substr(0, dash)), 1, UINT16_MAX - 1, ports.first)
      .and_then([&] {
        return set_within<std::uint16_t>(parse_count(value.substr(dash + 1)), ports.first + 1, UINT16_MAX,
                                         ports.last);
      });
}

constexpr std::string_view kSwitchValues = "1, on, yes, true, 0, off, no or false";

constexpr std::array<SettingSpec, 19> kSettingSpecs = {{
    {"FI_SPINDRIFT_IFACE", "", "interfaces' names, addresses or subnets, with commas",
     "The network interfaces to use. Unset, the best are chosen.",
     [](std::string_view value, Settings& settings) -> Result<> {
       settings.iface = value;
       return {};
     }},
    {"FI_SPINDRIFT_STATS_DIR", "", "a folder that can be made and written",
     "Where each endpoint writes its counters, as one JSON file, when it closes.",
     [](std::string_view value, Settings& settings) -> Result<> {
       settings.stats_dir = value;
       return {};
     }},
    // Before the paths, whose range depends on it.
    {"FI_SPINDRIFT_BACKEND", "udp", "udp or xdp",
     "How packets reach the network: by kernel sockets, or by AF_XDP.",
     [](std::string_view value, Settings& settings) -> Result<> {
       const std::string backend = in_lower_case(value);
       settings.xdp = backend == "xdp";
       if (settings.xdp || backend == "udp") return {};
       return fail("no such backend");
     }},
    {"FI_SPINDRIFT_PATHS", "64", "1 to 64, or to 256 with the xdp backend",
     "The most paths (UDP source ports) that packets are sprayed over.",
     [](std::string_view value, Settings& settings) {
       return set_within<std::size_t>(parse_count(value), 1, settings.xdp ? 256 : kMostUdpPaths,
                                      settings.paths);
     }},
    {"FI_SPINDRIFT_EAGER_BYTES", "64K", "0 to 1M, in bytes or with K, M or G",
     "Messages up to this size never wait for their receive; longer ones may.",
     [](std::string_view value, Settings& settings) {
       return set_within<std::size_t>(parse_bytes(value), 0, kMiB, settings.eager_bytes);
     }},
    {"FI_SPINDRIFT_UNEXPECTED_BYTES", "128M", "0 to 1024G, in bytes or with K, M or G",
     "Each endpoint's memory for messages that arrive before their receive.",
     [](std::string_view value, Settings& settings) {
       return set_within<std::size_t>(parse_bytes(value), 0, kMiB * kMiB, settings.unexpected_bytes);
     }},
    {"FI_SPINDRIFT_PEER_TIMEOUT", "60s", "100ms to 1000h, with ms, s, m or h; or never",
     "How long a peer may stay silent before the operations that wait for it fail.",
     [](std::string_view value, Settings& settings) -> Result<> {
       settings.peer_timeout_ns = kNever;
       if (in_lower_case(value) == "never") return {};
       return set_within(parse_duration_ns(value), 100 * kMillisecond, 3'600'000 * kSecond,
                         settings.peer_timeout_ns);
     }},
    {"FI_SPINDRIFT_OFFLOAD", "on", kSwitchValues,
     "Use UDP segmentation and receive offload where the kernel has them.",
     [](std::string_view value, Settings& settings) { return parse_switch(value, settings.offload); }},
    {"FI_SPINDRIFT_SHM", "on", kSwitchValues, "Use shared memory between endpoints of one host.",
     [](std::string_view value, Settings& settings) { return parse_switch(value, settings.shared_memory); }},
    {"FI_SPINDRIFT_SHM_SINGLE_COPY", "on", kSwitchValues,
     "Read long messages straight from their sender's memory, where the system allows it.",
     [](std::string_view value, Settings& settings) {
       return parse_switch(value, settings.shm_single_copy);
     }},
    {"FI_SPINDRIFT_XDP_MODE", "auto", "auto, zero-copy, copy or generic",
     "How the xdp backend attaches. With auto, in the first of these modes that works.",
     [](std::string_view value, Settings& settings) -> Result<> {
       const auto name = std::ranges::find(io::kXdpModeNames, in_lower_case(value));
       if (name == io::kXdpModeNames.end()) return fail("no such mode");
       settings.xdp_mode = static_cast<io::XdpMode>(name - io::kXdpModeNames.begin());
       return {};
     }},
    {"FI_SPINDRIFT_XDP_QUEUES", "auto", "auto, or 1 to 1024",
     "How many of a NIC's queues each process takes with the xdp backend.",
     [](std::string_view value, Settings& settings) -> Result<> {
       if (in_lower_case(value) == "auto") return {};
       return set_within<std::size_t>(parse_count(value), 1, 1024, settings.xdp_queues);
     }},
    {"FI_SPINDRIFT_KEY_FILE", "", kAcceptedKeyFile, "Encrypt and authenticate every packet with this key.",
     [](std::string_view value, Settings& settings) -> Result<> {
       // Most likely a shell variable that was not set, which must not mean clear text.
       if (value.empty()) return fail("no file is named");
       settings.key_file = value;
       return {};
     }},
    {"FI_SPINDRIFT_CHECKSUM", "off", kSwitchValues,
     "Add a CRC32C to every packet, to and from this endpoint.",
     [](std::string_view value, Settings& settings) { return parse_switch(value, settings.checksums); }},
    {"FI_SPINDRIFT_PORTS", "", "FIRST-LAST, two or more ports from 1 to 65535",
     "The UDP ports to receive on and send from. Unset, any are used.",
     [](std::string_view value, Settings& settings) { return parse_ports(value, settings.ports); }},
    {"FI_SPINDRIFT_DSCP", "", "0 to 63",
     "The DSCP of every packet, unless the application names one itself. Unset, its traffic class decides.",
     [](std::string_view value, Settings& settings) {
       return set_within<std::uint8_t>(parse_count(value), 0, 63, settings.dscp.emplace());
     }},
    {"FI_SPINDRIFT_SOCKET_BUFFER_BYTES", "8M", "64K to 512M, in bytes or with K, M or G",
     "The receive buffer to ask for. Up to 16 sockets make up for a low net.core.rmem_max.",
     [](std::string_view value, Settings& settings) {
       return set_within<std::size_t>(parse_bytes(value), 64 * kKiB, 512 * kMiB,
                                      settings.socket_buffer_bytes);
     }},
    {"FI_EFA_USE_HUGE_PAGE", "off", kSwitchValues, "Put buffer pools in huge pages.",
     [](std::string_view value, Settings& settings) { return parse_switch(value, settings.huge_pages); }},
    {"FI_EFA_FORK_SAFE", "off", kSwitchValues, "Has no effect: fork() is always safe.",
     [](std::string_view value, Settings& /*settings*/) {
       bool ignored = false;
       return parse_switch(value, ignored);
     }},
}};

std::string_view variable_name(std::string_view entry) { return entry.substr(0, entry.find('=')); }

std::string_view nearest_setting(std::string_view name) {
  const std::string typed = in_lower_case(name);
  return std::ranges::min(kSettingSpecs, {},
                          [&](const SettingSpec& spec) {
                            const std::string known = in_lower_case(spec.name);
                            // A name that was cut short is many edits from the one that was meant.
                            return std::pair(!known.starts_with(typed), edit_distance(typed, known));
                          })
      .name;
}

}  // namespace

std::span<const SettingSpec> setting_specs() { return kSettingSpecs; }

Result<Settings> parse_settings(Environment environment) {
  Settings settings;
  for (const SettingSpec& spec : kSettingSpecs) {
    const auto entry = std::ranges::find(environment, spec.name, variable_name);
    if (entry == environment.end()) continue;
    const std::string_view value = entry->substr(std::min(entry->size(), spec.name.size() + 1));
    if (const Result<> parsed = spec.parse(value, settings); !parsed) {
      std::string shown(value);
      std::ranges::replace(shown, '\n', '?');
      return fail(
          fmt::format("{}={}: {}; accepted: {}", spec.name, shown, parsed.error().message, spec.accepted));
    }
  }
  return settings;
}

std::vector<std::string> unknown_setting_warnings(Environment environment) {
  std::vector<std::string> warnings;
  for (const std::string_view entry : environment) {
    const std::string_view name = variable_name(entry);
    if (!name.starts_with(kSettingPrefix) || std::ranges::count(kSettingSpecs, name, &SettingSpec::name) != 0)
      continue;
    warnings.push_back(
        fmt::format("{} is not a setting, and is ignored; did you mean {}?", name, nearest_setting(name)));
  }
  return warnings;
}

}  // namespace spindrift::runtime
