#include "provider/nic.h"

#include <fmt/format.h>

#include <cstdio>
#include <cstring>
#include <string>

#include "provider/object.h"

namespace spindrift::provider {
namespace {

class NicDescription : public fid_nic {
 public:
  using Handle = fid_nic;

  explicit NicDescription(io::Interface interface)
      : fid_nic{.device_attr = &device_, .bus_attr = &bus_, .link_attr = &link_},
        interface_(std::move(interface)),
        address_(io::host_text(interface_.locator)),
        network_type_(interface_.loopback ? "Loopback" : "Ethernet") {
    static fi_ops base = {.size = sizeof(fi_ops),
                          .close = entry<&close_object<NicDescription>>,
                          .bind = unsupported,
                          .control = entry<&NicDescription::control>,
                          .ops_open = unsupported,
                          .tostr =
                              [](const struct fid* nic, char* text, std::size_t size) {
                                return entry<&NicDescription::append_to, int>(const_cast<struct fid*>(nic),
                                                                              text, size);
                              },
                          .ops_set = unsupported};
    fid = {.fclass = FI_CLASS_NIC, .ops = &base};
    device_ = {.name = interface_.name.data(), .driver = interface_.driver.data()};
    link_ = {.address = address_.data(),
             .mtu = interface_.mtu,
             .speed = interface_.bits_per_second,
             .state = FI_LINK_UP,
             .network_type = network_type_.data()};
    if (const auto& pci = interface_.pci) {
      bus_ = {.bus_type = FI_BUS_PCI, .attr = {.pci = {pci->domain, pci->bus, pci->device, pci->function}}};
    }
  }
  NicDescription(const NicDescription&) = delete;
  NicDescription& operator=(const NicDescription&) = delete;

 private:
  int control(int command, void* argument) {
    if (command != FI_DUP) return -FI_ENOSYS;
    return hand_out(std::make_unique<NicDescription>(interface_), static_cast<fid_nic**>(argument));
  }

  // fi_tostr() passes the whole buffer, with what it has written so far.
  int append_to(char* text, std::size_t size) {
    const auto& pci = interface_.pci;
    const std::string lines = fmt::format(
        "    nic:\n        name: {}\n        driver: {}\n        pci: {}\n        address: {}\n"
        "        mtu: {}\n        speed: {}\n        network_type: {}\n",
        interface_.name, interface_.driver,
        pci ? fmt::format("{:04x}:{:02x}:{:02x}.{:x}", pci->domain, pci->bus, pci->device, pci->function)
            : "none",
        address_, link_.mtu, link_.speed, network_type_);
    const std::size_t used = strnlen(text, size);
    std::snprintf(text + used, size - used, "%s", lines.c_str());
    return 0;
  }

  io::Interface interface_;
  std::string address_;
  std::string network_type_;
  fi_device_attr device_{};
  fi_bus_attr bus_{};
  fi_link_attr link_{};
};

}  // namespace

fid_nic* describe_nic(const io::Interface& interface) { return new NicDescription(interface); }

}  // namespace spindrift::provider
