#pragma once

#include <rdma/fabric.h>

#include <cstdint>

namespace spindrift::provider {

// fi_getinfo(): the bond of several interfaces first, then an entry for each, best first.
int get_info(std::uint32_t version, const char* node, const char* service, std::uint64_t flags,
             const fi_info* given_hints, fi_info** list);

}  // namespace spindrift::provider
