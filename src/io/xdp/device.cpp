#include "io/xdp/device.h"

#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

namespace spindrift::io::xdp {

DeviceControl::DeviceControl(std::string name)
    : name_(std::move(name)), any_socket_(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)) {}

int DeviceControl::ethtool(void* command) const {
  ifreq request{};
  name_.copy(request.ifr_name, IF_NAMESIZE - 1);
  request.ifr_data = static_cast<char*>(command);
  return ioctl(any_socket_.get(), SIOCETHTOOL, &request) == 0 ? 0 : errno;
}

DeviceControl::Queues DeviceControl::queues() const {
  ethtool_channels channels{.cmd = ETHTOOL_GCHANNELS};
  if (ethtool(&channels) != 0) return {};
  return {.receiving = std::max(channels.combined_count + channels.rx_count, 1U),
          .sending = std::max(channels.combined_count + channels.tx_count, 1U)};
}

bool DeviceControl::has_flow_rules_on() const {
  ethtool_value flags{.cmd = ETHTOOL_GFLAGS};
  return ethtool(&flags) == 0 && (flags.data & ETH_FLAG_NTUPLE) != 0;
}

bool DeviceControl::read_mac(Mac& mac) const {
  ifreq request{};
  name_.copy(request.ifr_name, IF_NAMESIZE - 1);
  if (ioctl(any_socket_.get(), SIOCGIFHWADDR, &request) != 0 || request.ifr_hwaddr.sa_family != ARPHRD_ETHER)
    return false;
  std::memcpy(mac.data(), request.ifr_hwaddr.sa_data, mac.size());
  return true;
}

}  // namespace spindrift::io::xdp
