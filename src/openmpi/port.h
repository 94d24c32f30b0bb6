#pragma once

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/result.h"

namespace spindrift::openmpi {

// One endpoint of the provider `spindrift`, on its best domain. Peers address its regions by virtual address.
class Port {
 public:
  static Result<Port> open();

  fid_domain* domain() const { return domain_.get(); }
  fid_av* addresses() const { return addresses_.get(); }
  fid_cq* queue() const { return queue_.get(); }
  fid_ep* endpoint() const { return endpoint_.get(); }
  std::vector<std::uint8_t> name() const;

  // Of the error entry that waits in the queue.
  std::string take_error() const;

 private:
  struct Close {
    void operator()(auto* object) const { fi_close(&object->fid); }
  };

  // They close in the opposite order.
  std::unique_ptr<fid_fabric, Close> fabric_;
  std::unique_ptr<fid_domain, Close> domain_;
  std::unique_ptr<fid_av, Close> addresses_;
  std::unique_ptr<fid_cq, Close> queue_;
  std::unique_ptr<fid_ep, Close> endpoint_;
};

}  // namespace spindrift::openmpi
