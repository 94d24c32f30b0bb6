#pragma once

#include <memory>

#include "staging/device.h"
#include "staging/downloader.h"
#include "staging/uploader.h"

namespace spindrift::staging {

// What a Stage needs of its Device.
struct StageSizes {
  // Starting a copy costs the CPU some microseconds, in which a GPU's bus moves about this much. Larger
  // buffers would only delay a message's first byte and its completion.
  std::size_t buffer_bytes = 256 * kKiB;
  // For each direction. Downloads are kept until they are acknowledged, so this covers 100 Gb/s at 1.3 ms.
  std::size_t buffers = 64;

  std::size_t pinned_bytes() const { return 2 * buffers * buffer_bytes; }
  std::size_t marks() const { return 2 * buffers + 1; }
};

// The way between one device's memory and the host's, which the endpoints of a domain share.
class Stage {
 public:
  Stage(std::unique_ptr<Device> device, const StageSizes& sizes)
      : device_(std::move(device)),
        uploader_(*device_, device_->pinned().first(sizes.pinned_bytes() / 2), sizes.buffer_bytes, 0),
        downloader_(*device_, device_->pinned().last(sizes.pinned_bytes() / 2), sizes.buffer_bytes,
                    sizes.buffers) {}

  Uploader& uploader() { return uploader_; }
  Downloader& downloader() { return downloader_; }
  bool failed() const { return device_->failed(); }

  // Waits for the copy, which shows all that was written to `source` before.
  void read(const link::Payload& source, std::byte* destination) {
    uploader_.wait_for(uploader_.flush(source));
    downloader_.copy_and_wait(source, destination);
  }

 private:
  std::unique_ptr<Device> device_;
  Uploader uploader_;
  Downloader downloader_;
};

}  // namespace spindrift::staging
