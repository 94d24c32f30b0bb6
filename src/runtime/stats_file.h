#pragma once

#include <string>

#include "base/counters.h"
#include "base/result.h"

namespace spindrift::runtime {

// One endpoint's counters as a JSON object, with one nested object for each section.
class StatsFile final : public CounterSink {
 public:
  // Starts with the format's version, the host and the process.
  StatsFile();

  void text(std::string_view name, std::string_view value);
  void count(std::string_view name, std::uint64_t value) override;
  void measure(std::string_view name, double value) override;
  void series(std::string_view name, std::span<const std::uint64_t> values) override;

  // All fields from here on, until the next section.
  void begin_section(std::string_view name);

  std::string json() const;

  // As spindrift-HOST-PID-N.json. A reader never sees a part of it.
  Result<> write_to(const std::string& folder) const;

 private:
  void add_field(std::string_view name, std::string_view value);

  std::string host_;
  std::string body_;
  bool in_section_ = false;
  bool first_field_ = true;
};

}  // namespace spindrift::runtime
