#pragma once

#include <rdma/fabric.h>

#include "io/interface.h"

namespace spindrift::provider {

// For fi_info::nic. fi_dupinfo() copies it and fi_freeinfo() closes it, through its own ops.
fid_nic* describe_nic(const io::Interface& interface);

}  // namespace spindrift::provider
