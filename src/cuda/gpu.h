#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "cuda/driver.h"
#include "staging/stage.h"

namespace spindrift::cuda {

// What the driver knows of an address.
struct Allocation {
  unsigned memory_type = 0;   // zero if it knows nothing
  Context context = nullptr;  // null for a pool's memory, and for what was mapped by hand
  int ordinal = 0;
  unsigned managed = 0;  // then the CPU may touch it too

  static Result<Allocation> at(const Driver& driver, const void* address);
};

using Notice = void (*)(std::string_view);

// Copies in one CUDA context, on streams of its own.
class Gpu final : public staging::Device {
 public:
  // In the context of that allocation, or else in the primary one of its GPU. `notice` hears of a failed
  // copy.
  static Result<std::unique_ptr<Gpu>> open(const Driver& driver, const Allocation& allocation,
                                           const staging::StageSizes& sizes, Notice notice);
  ~Gpu() override;

  bool serves(const Allocation& allocation) const {
    return allocation.context == nullptr ? allocation.ordinal == ordinal_ : allocation.context == context_;
  }
  // False once the application has reset the GPU or destroyed the context, and with it all that we made
  // there.
  bool alive() const;

  ByteSpan pinned() override { return pinned_; }
  void copy(Direction direction, std::byte* to, const std::byte* from, std::size_t bytes) override;
  void set_mark(Direction direction, Mark mark) override;
  bool passed(Mark mark) override;
  void wait_for(Mark mark) override;
  bool failed() const override { return failed_; }

 private:
  Gpu(const Driver& driver, const Allocation& allocation, Notice notice)
      : driver_(driver), notice_(notice), context_(allocation.context), ordinal_(allocation.ordinal) {}

  Status set_up(std::size_t marks);
  template <typename Call>
  Status in_context(const Call& call) const;
  void check(Status status);
  Stream stream(Direction direction) const { return streams_[static_cast<std::size_t>(direction)]; }

  const Driver& driver_;
  Notice notice_;
  Context context_;
  int ordinal_;
  std::optional<int> retained_device_;
  ByteSpan pinned_;
  std::array<Stream, 2> streams_{};
  std::vector<Event> events_;  // by mark
  bool failed_ = false;
};

}  // namespace spindrift::cuda
