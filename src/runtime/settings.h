#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>

#include "base/bytes.h"
#include "base/cipher.h"
#include "base/nanos.h"
#include "base/result.h"
#include "io/bypass.h"
#include "io/udp/socket.h"

namespace spindrift::runtime {

inline constexpr std::size_t kMostUdpPaths = 64;  // each is a socket

struct Settings {
  std::string iface;      // empty: choose
  std::string stats_dir;  // empty: write no counters
  std::size_t paths = 64;
  std::size_t eager_bytes = 64 * kKiB;
  std::size_t unexpected_bytes = 128 * kMiB;
  Nanos peer_timeout_ns = 60 * kSecond;  // kNever: wait for ever
  bool offload = true;                   // UDP segmentation and receive offload
  bool shared_memory = true;
  bool shm_single_copy = true;
  bool huge_pages = false;
  bool checksums = false;
  bool spill_sockets = true;  // more on the receiving port, where one buffer is too small
  std::optional<std::uint8_t> dscp;
  io::PortRange ports;
  std::size_t socket_buffer_bytes = 8 * kMiB;
  std::string key_file;                    // empty: clear text
  std::shared_ptr<const Keyring> keyring;  // from that file

  bool xdp = false;  // the backend
  io::XdpMode xdp_mode = io::XdpMode::kAuto;
  std::size_t xdp_queues = 0;  // zero: this rank's share

  std::uint16_t key_fingerprint() const { return keyring ? keyring->fingerprint() : 0; }
};

// Reads the environment and the key, and makes the folder for the counters. The caller shows the error: one
// line with the setting, its value and the accepted values. Unknown names are warned about here, once in a
// process.
Result<Settings> load_settings();

}  // namespace spindrift::runtime
