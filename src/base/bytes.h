#pragma once

#include <bit>
#include <cassert>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <type_traits>

namespace spindrift {

static_assert(std::endian::native == std::endian::little, "the wire format is little-endian, as is the host");

using ByteView = std::span<const std::byte>;
using ByteSpan = std::span<std::byte>;

inline constexpr std::size_t kKiB = 1024;
inline constexpr std::size_t kMiB = 1024 * kKiB;

// Takes fields from untrusted bytes. Past the end it yields zeros, and ok() turns false for good.
class ByteReader {
 public:
  explicit ByteReader(ByteView bytes) : rest_(bytes) {}

  template <typename T>
    requires std::is_trivially_copyable_v<T>
  T read() {
    T value{};
    if (const ByteView field = take(sizeof(T)); !field.empty()) std::memcpy(&value, field.data(), sizeof(T));
    return value;
  }

  ByteView take(std::size_t bytes) {
    if (bytes > rest_.size()) {
      ok_ = false;
      rest_ = {};
      return {};
    }
    const ByteView taken = rest_.first(bytes);
    rest_ = rest_.subspan(bytes);
    return taken;
  }

  ByteView rest() const { return rest_; }
  bool ok() const { return ok_; }

 private:
  ByteView rest_;
  bool ok_ = true;
};

// Appends fields to a buffer that the caller has sized for them.
class ByteWriter {
 public:
  explicit ByteWriter(ByteSpan buffer) : buffer_(buffer) {}

  template <typename T>
    requires std::is_trivially_copyable_v<T>
  void write(const T& value) {
    std::memcpy(reserve(sizeof(T)).data(), &value, sizeof(T));
  }

  void append(ByteView bytes) {
    if (!bytes.empty()) std::memcpy(reserve(bytes.size()).data(), bytes.data(), bytes.size());
  }

  ByteSpan reserve(std::size_t bytes) {
    assert(bytes <= buffer_.size() - used_);
    used_ += bytes;
    return buffer_.subspan(used_ - bytes, bytes);
  }

  ByteView written() const { return buffer_.first(used_); }

 private:
  ByteSpan buffer_;
  std::size_t used_ = 0;
};

}  // namespace spindrift
