#pragma once

#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <cassert>
#include <span>

#include "link/payload.h"

namespace spindrift::message {

// A request's iovecs, kept beyond the call that posted it.
class IovCopy {
 public:
  IovCopy() = default;
  IovCopy(const IovCopy&) = delete;
  IovCopy& operator=(const IovCopy&) = delete;

  void assign(std::span<const iovec> iovs) {
    assert(iovs.size() <= iovs_.size());
    if (iovs.size() == 1) [[likely]] {  // spares a call to memcpy
      iovs_[0] = iovs[0];
      payload_ = link::Payload({iovs_.data(), 1});
      return;
    }
    iovs_[0] = {};
    std::copy(iovs.begin(), iovs.end(), iovs_.begin());
    payload_ = link::Payload({iovs_.data(), iovs.size()});
  }

  const link::Payload& payload() const { return payload_; }
  std::uint64_t size() const { return payload_.size(); }
  std::byte* start() const { return static_cast<std::byte*>(iovs_[0].iov_base); }

 private:
  link::Payload payload_;
  std::array<iovec, link::kMaxIovs> iovs_;
};

}  // namespace spindrift::message
