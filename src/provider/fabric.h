#pragma once

#include <rdma/fabric.h>

#include "provider/object.h"

namespace spindrift::provider {

class Fabric : public fid_fabric, public Resource {
 public:
  using Handle = fid_fabric;

  explicit Fabric(void* context);
};

}  // namespace spindrift::provider
