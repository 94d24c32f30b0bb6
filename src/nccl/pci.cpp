#include "nccl/pci.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <glob.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>

#include "base/file_descriptor.h"

namespace spindrift::nccl {
namespace {

std::string real_path(const std::string& path) {
  std::array<char, PATH_MAX> resolved{};
  return realpath(path.c_str(), resolved.data()) != nullptr ? resolved.data() : "";
}

std::string parent_of(const std::string& path) { return path.substr(0, path.rfind('/')); }

unsigned long read_hex(const std::string& path) {
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 32> text{};
  return read(file.get(), text.data(), text.size() - 1) > 0 ? std::strtoul(text.data(), nullptr, 16) : 0;
}

// Leaves out a mainboard's own display adapter.
bool is_gpu(const std::string& path) {
  constexpr unsigned long kNvidia = 0x10de, kAmd = 0x1002, kDisplay = 0x03, kAccelerator = 0x12;
  const unsigned long vendor = read_hex(path + "/vendor"), kind = read_hex(path + "/class") >> 16;
  return (vendor == kNvidia || vendor == kAmd) && (kind == kDisplay || kind == kAccelerator);
}

std::size_t count_below(const std::string& bridge, const std::vector<std::string>& devices) {
  return std::count_if(devices.begin(), devices.end(),
                       [&](const std::string& path) { return path.starts_with(bridge + "/"); });
}

// Empty when there is none. The name of every PCI device and root complex has a colon.
std::string nearest_bridge_with_gpu(const std::string& nic, const std::vector<std::string>& gpus) {
  for (std::string above = parent_of(nic); above.find(':') != std::string::npos; above = parent_of(above)) {
    if (count_below(above, gpus) > 0) return above;
  }
  return {};
}

}  // namespace

std::string pci_path_of_address(unsigned domain, unsigned bus, unsigned device, unsigned function) {
  return real_path(
      fmt::format("/sys/bus/pci/devices/{:04x}:{:02x}:{:02x}.{:x}", domain, bus, device, function));
}

// A virtio interface hangs one level below its PCI device.
std::string pci_path_of_interface(const std::string& name) {
  std::string path = real_path("/sys/class/net/" + name + "/device");
  while (!path.empty() && !real_path(path + "/subsystem").ends_with("/pci")) path = parent_of(path);
  return path;
}

std::vector<std::string> gpu_pci_paths() {
  std::vector<std::string> gpus;
  glob_t found{};
  glob("/sys/bus/pci/devices/*", 0, nullptr, &found);
  for (std::size_t index = 0; index < found.gl_pathc; ++index) {
    if (is_gpu(found.gl_pathv[index])) gpus.push_back(real_path(found.gl_pathv[index]));
  }
  globfree(&found);
  return gpus;
}

std::vector<std::vector<std::size_t>> group_by_gpu(const std::vector<std::string>& nics,
                                                   const std::vector<std::string>& gpus,
                                                   std::size_t most_strays) {
  std::vector<std::string> bridges;
  bridges.reserve(nics.size());
  for (const std::string& nic : nics) bridges.push_back(nearest_bridge_with_gpu(nic, gpus));

  std::vector<std::vector<std::size_t>> groups;
  for (std::size_t first = 0, strays = 0, stray_group = 0; first < nics.size(); ++first) {
    const std::string& bridge = bridges[first];
    if (bridge.empty()) {
      if (strays++ % most_strays == 0) {
        stray_group = groups.size();
        groups.emplace_back();
      }
      groups[stray_group].push_back(first);
    } else if (&*std::find(bridges.begin(), bridges.end(), bridge) == &bridge) {
      const std::size_t members = std::count(bridges.begin(), bridges.end(), bridge);
      const std::size_t shares = std::min(members, count_below(bridge, gpus)), base = groups.size();
      groups.resize(base + shares);
      for (std::size_t nic = first, dealt = 0; nic < nics.size(); ++nic) {
        if (bridges[nic] == bridge) groups[base + dealt++ * shares / members].push_back(nic);
      }
    }
  }
  return groups;
}

}  // namespace spindrift::nccl
