#include "cli/info/devices.h"

#include <fmt/format.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include <cstring>
#include <map>

#include "base/file_descriptor.h"
#include "cli/system/files.h"
#include "cli/system/text.h"

namespace spindrift::cli::info {
namespace {

// Asks about one device. None of these questions needs privilege.
class DriverQueries {
 public:
  explicit DriverQueries(const std::string& name) : socket_(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)) {
    name.copy(request_.ifr_name, IF_NAMESIZE - 1);
  }

  std::optional<unsigned> receive_queues() {
    ethtool_channels channels{.cmd = ETHTOOL_GCHANNELS};
    if (!ask_ethtool(&channels)) return std::nullopt;
    return channels.rx_count + channels.combined_count;
  }

  Coalescing coalescing() {
    ethtool_coalesce waits{.cmd = ETHTOOL_GCOALESCE};
    if (!ask_ethtool(&waits)) waits = {};
    const std::string kernel_ns =
        read_file(Path("/sys/class/net") / request_.ifr_name / "gro_flush_timeout").value_or("");
    return {.nic_us = waits.rx_coalesce_usecs,
            .is_adaptive = waits.use_adaptive_rx_coalesce != 0,
            .kernel_us = static_cast<unsigned>(std::strtoull(kernel_ns.c_str(), nullptr, 10) / 1000)};
  }

  // The numbers of features differ between kernels, so they are found by name. Each command is a header of
  // 32-bit words and an array.
  Words active_features() {
    std::vector<std::uint32_t> sizes = {ETHTOOL_GSSET_INFO, 0, 1U << ETH_SS_FEATURES, 0, 0};
    if (!ask_ethtool(sizes.data())) return {};
    const std::uint32_t count = sizes.back();
    const std::uint32_t blocks = (count + 31) / 32;
    std::vector<std::uint32_t> names = {ETHTOOL_GSTRINGS, ETH_SS_FEATURES, count};
    std::vector<std::uint32_t> states = {ETHTOOL_GFEATURES, blocks};
    names.resize(3 + count * ETH_GSTRING_LEN / 4);
    states.resize(2 + blocks * sizeof(ethtool_get_features_block) / 4);
    if (!ask_ethtool(names.data()) || !ask_ethtool(states.data())) return {};

    const auto* const block = reinterpret_cast<const ethtool_get_features_block*>(states.data() + 2);
    const auto* name = reinterpret_cast<const char*>(names.data() + 3);
    Words active;
    for (std::uint32_t bit = 0; bit < count; ++bit, name += ETH_GSTRING_LEN) {
      if ((block[bit / 32].active >> bit % 32 & 1) != 0)
        active.emplace_back(name, strnlen(name, ETH_GSTRING_LEN));
    }
    return active;
  }

 private:
  bool ask_ethtool(void* command) {
    request_.ifr_data = static_cast<char*>(command);
    return ioctl(socket_.get(), SIOCETHTOOL, &request_) == 0;
  }

  FileDescriptor socket_;
  ifreq request_{};
};

Offloads offloads_among(const Words& features) {
  return {
      .udp_segmentation = contains(features, "tx-udp-segmentation"),
      .receive_merging = contains(features, "rx-gro"),
      .send_checksum = contains(features, "tx-checksum-ip-generic") || contains(features, "tx-checksum-ipv4"),
      .receive_checksum = contains(features, "rx-checksum")};
}

}  // namespace

Result<std::vector<NetworkDevice>> list_devices() {
  const auto addresses = io::discover_interfaces();
  if (!addresses) return tl::unexpected(addresses.error());
  const auto bare = io::discover_fabric_only(*addresses);
  if (!bare) return tl::unexpected(bare.error());

  std::map<unsigned, NetworkDevice> by_index;
  for (const io::Interface& link : *bare) by_index[link.index].link = link;
  for (const io::Interface& address : *addresses) {
    if (io::needs_scope(address)) continue;
    by_index.try_emplace(address.index, NetworkDevice{.link = address})
        .first->second.addresses.push_back(address);
  }
  std::vector<NetworkDevice> devices;
  for (auto& [index, device] : by_index) {
    DriverQueries driver(device.link.name);
    device.offloads = offloads_among(driver.active_features());
    device.coalescing = driver.coalescing();
    device.receive_queues = driver.receive_queues();
    device.xdp = xdp_support_of(index);
    devices.push_back(std::move(device));
  }
  return devices;
}

std::string format_speed(std::uint64_t bits_per_second) {
  if (bits_per_second == 0) return "unknown";
  const double megabits = static_cast<double>(bits_per_second) / 1e6;
  return megabits < 1000 ? fmt::format("{:g} Mb/s", megabits) : fmt::format("{:g} Gb/s", megabits / 1000);
}

}  // namespace spindrift::cli::info
