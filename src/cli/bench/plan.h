#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/nanos.h"
#include "cli/system/text.h"

namespace spindrift::cli::bench {

// Ends the measuring of one provider, or refuses the options.
struct BenchError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

enum class Operation : std::uint8_t { kSend, kWrite, kRead };
const Words& operation_names();
const std::string& name_of(Operation operation);

// The most that the other host can ask of a listener.
inline constexpr std::uint64_t kMostBytes = 256 * kMiB;
inline constexpr std::uint64_t kMostWindow = 256;
inline constexpr std::uint64_t kMostRounds = 4'000'000;
inline constexpr Nanos kLongestRunNs = 1200 * kSecond;

inline constexpr std::uint16_t kDefaultPort = 7472;
inline constexpr Nanos kLongestListeningNs = 86'400 * kSecond;

// Where the other host's listener waits, and what it must be told.
struct Listening {
  std::string address;
  std::uint16_t port = 0;
  std::string token;
};

// As the user wrote them.
struct Options {
  std::string host;  // empty: this one
  std::string ssh;
  bool listen = false;
  bool is_agent = false;
  std::string bind_address;
  std::string port = std::to_string(kDefaultPort);
  std::string wait = "300s";
  std::string time_limit = "3600s";
  std::optional<std::string> providers;
  std::string operations = "send,write,read";
  std::string sizes = "8,64,512,4K,16K,64K,256K,1M,4M";
  std::string time = "100ms";
  std::string window = "64";
  std::string timeout = "30s";
  bool no_shm = false;
  bool json = false;
  std::string csv_path;
  std::string report_path;
};

struct Plan {
  std::string host;
  std::uint16_t port = 0;
  Nanos wait_ns = 0;
  Nanos time_limit_ns = 0;
  Words providers;
  std::vector<Operation> operations;
  std::vector<std::uint64_t> sizes;  // rising
  Nanos time_ns = 0;
  std::uint64_t window = 0;
  Nanos timeout_ns = 0;
  bool shared_memory = true;
};

Plan make_plan(const Options& options);

// libfabric would take some others for a list, or for an exclusion.
bool is_provider_name(std::string_view name);

// "4 KiB".
std::string format_size(std::uint64_t bytes);

}  // namespace spindrift::cli::bench
