#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "base/nanos.h"

namespace spindrift::nccl {

enum class Protocol : std::uint8_t { kSendRecv, kRdma };

const char* name_of(Protocol protocol);

// Receive buffers of one kind are topped up to `most` when fewer than `least` are left.
struct PostedRange {
  std::int64_t least;
  std::int64_t most;
};

// Which receives NCCL's kernels may read by polling flags in them, as they do under LL and LL128.
struct Polling {
  std::size_t max_bytes = 0;
  // NCCL registers each protocol's buffer by itself, so this size gives LL128 away where a tuner forces it.
  std::size_t ll128_buffer_bytes = 0;

  bool is_possible(std::size_t receive_bytes, std::size_t registered_bytes) const {
    return receive_bytes <= max_bytes || registered_bytes == ll128_buffer_bytes;
  }
};

// The environment's OFI_NCCL_* variables, with aws-ofi-nccl's defaults. docs/nccl.md says what each does.
struct Settings {
  std::optional<Protocol> protocol;

  bool use_ipv6_tcp = false;
  std::vector<std::string> excluded_tcp_interfaces = {"lo", "docker0"};
  std::int64_t device_copies = 0;
  std::int64_t forced_rails = 0;
  std::int64_t lanes = 0;  // 0: by the link and the cores
  float latency_us = 0;
  bool allow_emulated_writes = false;

  std::int64_t domain_per_thread = -1;
  bool endpoint_per_connection = false;
  std::int64_t queue_entries = 12288;
  std::int64_t queue_batch = 4;
  std::int64_t key_bytes = 2;
  bool no_registration_cache = false;
#ifdef NDEBUG
  bool checked_mutexes = false;
#else
  bool checked_mutexes = true;
#endif

  std::int64_t stripe_bytes = 128 * kKiB;
  std::int64_t eager_bytes = 8192;  // -1: no message is eager
  std::int64_t small_bytes = 64;
  bool spread_control = true;
  std::int64_t early_completion = -1;
  bool no_close_message = true;
  PostedRange eager_buffers{64, 128};
  PostedRange control_buffers{1920, 2048};
  std::int64_t notice_buffers = 32;

  // From variables that are not the plugin's own.
  Nanos peer_timeout_ns = 60 * kSecond;
  Polling polling;
  std::string nccl_interfaces;  // NCCL_SOCKET_IFNAME, unless FI_SPINDRIFT_IFACE overrules it
};

// Without blanks and empty entries.
std::vector<std::string> split_list(std::string_view list, char separator);

// Throws for a bad value. Logs a name that is unknown, or that does not apply.
Settings read_settings();

// Throws for a combination that the RDMA protocol cannot follow.
void check_for_rdma(const Settings& settings);

}  // namespace spindrift::nccl
