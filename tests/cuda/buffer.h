#pragma once

// An application's buffers, in host memory or a GPU's. The driver is the stand-in, unless SPINDRIFT_TEST_CUDA
// is "real".

#include <filesystem>

#include "provider/node.h"

namespace spindrift::test {

enum class Place : std::uint8_t { kHost, kDevice };

inline constexpr NodeOptions kDeviceOptions = {
    .caps = FI_MSG | FI_TAGGED | FI_RMA | FI_HMEM | FI_DIRECTED_RECV | FI_MULTI_RECV,
    .mr_mode = FI_MR_HMEM | FI_MR_PROV_KEY};

bool uses_real_gpu();
// Loads the driver and the provider from beside this program, and gives this thread the first GPU's context.
void prepare_gpu();

class Buffer {
 public:
  static constexpr std::uint64_t kUntouched = 0xdead;

  // It holds that pattern, and is registered.
  Buffer(const Node& node, Place place, std::size_t bytes, std::uint64_t sequence = kUntouched);
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer();

  std::byte* data() const { return data_; }
  std::size_t size() const { return bytes_; }
  void* descriptor() const { return fi_mr_desc(region_); }
  std::uint64_t key() const { return fi_mr_key(region_); }

  void fill(std::uint64_t sequence) const;
  // Whether `bytes` from `at` are that pattern from `offset`.
  testing::AssertionResult has(std::size_t at, std::size_t bytes, std::uint64_t sequence,
                               std::size_t offset = 0) const;
  // Whether it starts with so much of that pattern, and the rest is untouched.
  testing::AssertionResult holds(std::size_t bytes, std::uint64_t sequence) const;

  void deregister();
  void free_memory();

 private:
  void show_order_to_sanitizer() const;

  [[maybe_unused]] fid_domain* domain_;
  Place place_;
  std::size_t bytes_;
  std::byte* data_ = nullptr;
  fid_mr* region_ = nullptr;
};

}  // namespace spindrift::test
