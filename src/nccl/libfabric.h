#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

namespace spindrift::nccl {

// The calls of libfabric that are not inline. The plugin is not linked against it, since what libfabric
// brings with it would then take over the process's signals before any code of ours could run.
struct Libfabric {
  decltype(&fi_getinfo) getinfo;
  decltype(&fi_dupinfo) dupinfo;
  decltype(&fi_freeinfo) freeinfo;
  decltype(&fi_fabric) fabric;
  decltype(&fi_strerror) strerror;
};

// The first call loads the library and its providers, or throws.
const Libfabric& libfabric();

}  // namespace spindrift::nccl
