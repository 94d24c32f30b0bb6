#pragma once

#include <cstddef>
#include <string>
#include <vector>

// A device's place in the PCI tree is its real path under /sys/devices.
namespace spindrift::nccl {

// Empty when there is no such device.
std::string pci_path_of_address(unsigned domain, unsigned bus, unsigned device, unsigned function);
std::string pci_path_of_interface(const std::string& name);

std::vector<std::string> gpu_pci_paths();

// Deals the NICs below each PCI bridge evenly to the GPUs below it, and returns the groups, as indices.
// The NICs that share no bridge with a GPU form groups of up to `most_strays`.
std::vector<std::vector<std::size_t>> group_by_gpu(const std::vector<std::string>& nics,
                                                   const std::vector<std::string>& gpus,
                                                   std::size_t most_strays);

}  // namespace spindrift::nccl
