#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "base/file_descriptor.h"

namespace spindrift::io::xdp {

using Mac = std::array<std::uint8_t, 6>;

// Questions to an interface's driver, in the network namespace of the thread that made this.
class DeviceControl {
 public:
  struct Queues {
    std::size_t receiving = 1;
    std::size_t sending = 1;
  };

  explicit DeviceControl(std::string name);

  // Zero, or an errno.
  int ethtool(void* command) const;
  Queues queues() const;
  bool has_flow_rules_on() const;
  // False when it is not Ethernet, or is gone.
  bool read_mac(Mac& mac) const;

 private:
  std::string name_;
  FileDescriptor any_socket_;
};

}  // namespace spindrift::io::xdp
