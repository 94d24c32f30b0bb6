#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

#undef count_of  // libfabric's macro takes a name that the rest of the command uses

namespace spindrift::cli::bench {

// The few calls of libfabric that are not inline. The command has to start where the library is missing.
struct Libfabric {
  // Loads it on first use, or throws a BenchError.
  static const Libfabric& get();

  decltype(&fi_version) version;
  decltype(&fi_getinfo) getinfo;
  decltype(&fi_dupinfo) dupinfo;
  decltype(&fi_freeinfo) freeinfo;
  decltype(&fi_fabric) fabric;
  decltype(&fi_strerror) strerror;
};

}  // namespace spindrift::cli::bench
