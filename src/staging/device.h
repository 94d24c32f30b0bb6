#pragma once

// All that Spindrift needs of a GPU, or of any other device whose memory the CPU cannot touch.

#include <cstddef>
#include <cstdint>

#include "base/bytes.h"

namespace spindrift::staging {

// Copies run in the background, in order within a direction. The caller serialises all calls.
class Device {
 public:
  enum class Direction : std::uint8_t { kDownload, kUpload };  // to the host; to the device
  using Mark = std::size_t;                                    // below the number that it was opened with

  // No copy may be under way.
  virtual ~Device() = default;

  // Host memory that the device can reach by itself.
  virtual ByteSpan pinned() = 0;

  // Either end may also be ordinary host memory. It does nothing once the device has failed.
  virtual void copy(Direction direction, std::byte* to, const std::byte* from, std::size_t bytes) = 0;

  // A mark is passed when the copies that were begun before it was set have ended, well or not.
  virtual void set_mark(Direction direction, Mark mark) = 0;
  virtual bool passed(Mark mark) = 0;
  virtual void wait_for(Mark mark) = 0;

  // True for good, from when any copy is known to have failed.
  virtual bool failed() const = 0;
};

}  // namespace spindrift::staging
