#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"
#include "runtime/engine_task.h"
#include "shm/segment.h"

namespace spindrift::runtime {

// Shows one endpoint's counters to `spindrift top`, which reaches two descriptors through /proc/PID/fd: it
// writes a byte to a pipe, and the progress thread puts a snapshot in a memfd.
//
// Unlike a socket, this crosses network namespaces, and another user cannot even knock. It holds nothing for
// a reader and never waits for one. Application threads have no part in it.
class LiveCounters final : public EngineTask {
 public:
  using Descriptor = decltype(shm::Segment::create_file())::value_type;

  // The memfd's name goes on with "DESCRIPTOR-INODE" of the pipe.
  static constexpr std::string_view kNamePrefix = "spindrift-counters-1-";

  // Does a bounded piece of work with the engine's lock held, and yields the JSON once it is complete.
  using Compose = std::function<std::optional<std::string>(Nanos now)>;

  static Result<std::unique_ptr<LiveCounters>> open(Compose compose);

  // The JSON in what was read from the memfd. Nothing if it is empty, or was being written.
  static std::optional<std::string_view> unwrap(std::string_view content);

 private:
  Nanos serve(std::vector<pollfd>& waits) override;
  bool take_requests();
  void publish(std::string_view json);

  Compose compose_;
  Descriptor doorbell_;
  Descriptor snapshot_;
  Nanos rests_until_ = 0;
  bool asked_ = false;
};

}  // namespace spindrift::runtime
