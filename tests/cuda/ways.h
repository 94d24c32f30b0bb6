#pragma once

#include <optional>

#include "base/random.h"
#include "cuda/buffer.h"
#include "faults/tap.h"

namespace spindrift::test {

// Two nodes that take device memory, over UDP, over shared memory, or over UDP with 3% loss. Each is address
// 0 of the other.
class Ways : public Provider, public testing::WithParamInterface<const char*> {
 protected:
  Ways() {
    const std::string_view way = GetParam();
    setenv("FI_SPINDRIFT_SHM", way == "shm" ? "on" : "off", 1);
    prepare_gpu();
    left.emplace(kDeviceOptions);
    right.emplace(kDeviceOptions);
    connect(*left, *right, way == "lossy" ? &to_right_ : nullptr);
    connect(*right, *left, way == "lossy" ? &to_left_ : nullptr);
  }

 private:
  static void connect(const Node& from, const Node& to, Tap* tap) {
    if (tap == nullptr) return void(from.insert(to.name()));
    tap->stop_recording();
    tap->set_filter([random = Random(1)](Bytes& /*packet*/) mutable { return !random.chance(0.03); });
    tap->stand_before(to.name());
    tap->insert_into(from);
  }

  Tap to_left_;
  Tap to_right_;

 protected:
  std::optional<Node> left;
  std::optional<Node> right;
};

}  // namespace spindrift::test
