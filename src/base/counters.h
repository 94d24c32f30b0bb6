#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace spindrift {

// How each layer reports its counters. The names are public: they become JSON fields.
class CounterSink {
 public:
  virtual void count(std::string_view name, std::uint64_t value) = 0;
  virtual void measure(std::string_view name, double value) = 0;
  virtual void series(std::string_view name, std::span<const std::uint64_t> values) = 0;

 protected:
  ~CounterSink() = default;
};

}  // namespace spindrift
