#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace spindrift::cli::top {

using Figure = std::optional<double>;

// One answer of an endpoint. A field of a section is named as in "transport.repairs". All text is printable.
struct Snapshot {
  std::map<std::string, double> numbers;
  std::map<std::string, std::vector<double>> series;
  std::map<std::string, std::string> texts;

  Figure number(const std::string& name) const {
    const auto found = numbers.find(name);
    return found == numbers.end() ? std::nullopt : Figure(found->second);
  }
  std::string text(const std::string& name) const {
    const auto found = texts.find(name);
    return found == texts.end() ? "" : found->second;
  }
};

// Between two answers, by the endpoint's own clock.
struct Rates {
  double sent_bits = 0;  // each for a second
  double received_bits = 0;
  double shm_sent_bits = 0;
  double packets_sent = 0;
  double operations = 0;  // sends, reads, writes and atomics
  double repairs = 0;
  double socket_drops = 0;
};

// One endpoint at one moment.
struct Reading {
  pid_t pid = 0;
  int descriptor = 0;  // tells a process's endpoints apart, even before they answer
  std::string host;    // only in a view of several
  std::string command;
  std::optional<std::uint32_t> rank;
  bool answered = false;  // else `snapshot` is its last answer, or empty
  Snapshot snapshot;
  std::optional<Rates> rates;
};

struct Readings {
  std::string host;
  std::vector<Reading> endpoints;
  std::vector<pid_t> hidden_pids;  // have endpoints, but /proc keeps us out
  std::string error;               // why another host gave none
};

}  // namespace spindrift::cli::top
