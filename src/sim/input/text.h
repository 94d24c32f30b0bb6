#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "sim/scenario.h"

namespace spindrift::sim {

// Thrown while a study is read and planned, and never while it runs.
class InputError : public std::runtime_error {
 public:
  // `origin` is "FILE:LINE", a file or a flag.
  InputError(std::string_view origin, std::string_view cause);
  explicit InputError(std::vector<std::string> defects);

  // Each is for a line of its own.
  const std::vector<std::string>& defects() const { return defects_; }

 private:
  std::vector<std::string> defects_;
};

// Gathers errors that do not depend on each other, so that one run names them all. It throws by itself once
// it has a screenful.
class Defects {
 public:
  template <typename Work>
  void attempt(const Work& work) {
    try {
      work();
    } catch (const InputError& error) {
      add(error);
    }
  }

  void add(const InputError& error);
  void throw_if_any() const;

 private:
  std::vector<std::string> found_;
};

// The text of a file in UTF-8 with plain line ends, however it was saved.
std::string read_text(const std::string& path);

std::string lower_case(std::string_view text);
std::string_view trimmed(std::string_view text);
// Leaves out empty pieces, and trims the others.
std::vector<std::string_view> split_at(std::string_view text, std::string_view separators);
// Within quotes, cut short, and without control characters.
std::string shown(std::string_view text);

// Goes through the lines that have words, in lower case and without `#` comments.
class LineReader {
 public:
  explicit LineReader(const std::string& path, std::string_view separators = " \t");

  bool next();
  const std::vector<std::string_view>& words() const { return words_; }
  std::size_t line() const { return line_; }
  std::string origin() const { return origin_of(line_); }
  std::string origin_of(std::size_t line) const;

 private:
  std::string path_;
  std::string_view separators_;
  std::string text_;
  std::size_t position_ = 0;
  std::size_t line_ = 0;
  std::vector<std::string_view> words_;
};

// A value as the user wrote it. Each reading throws unless it is well formed and in range.
struct Value {
  std::string name;
  std::string text;
  std::string origin;

  [[noreturn]] void refuse(std::string_view cause) const;

  double number(double least, double most) const;
  std::uint64_t whole(std::uint64_t least, std::uint64_t most) const;
  std::uint32_t count(std::uint32_t least, std::uint32_t most) const {
    return static_cast<std::uint32_t>(whole(least, most));
  }
  bool boolean() const;
  // The index of one of `names`, which are separated by '|'.
  std::size_t choice(std::string_view names) const;

  std::uint64_t bytes(std::uint64_t least, std::uint64_t most) const;  // 4096, 35KB, 2MiB
  double gbps(double most = kMaxGbps) const;                           // 100Gbps, 500Mb/s
  double ns_per_byte() const;                                          // 0.3ns/B, or a speed
  double share(double most = 1) const;                                 // 0.01, 1%
  double ratio(double least, double most) const;                       // 2:1, 2
  // 500ns, 1.5ms, and a bare number where it has a unit.
  Nanos time_ns(Nanos least, Nanos most, std::optional<Nanos> bare_unit_ns = std::nullopt) const;
};

}  // namespace spindrift::sim
