#pragma once

// NCCL's side of the plugin's ABI: loads the library, and calls one version of it. Errors become exceptions.

#include <array>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>

#include "base/bytes.h"
#include "nccl/abi.h"

namespace spindrift::test {

using NetHandle = std::array<std::byte, nccl::abi::kHandleBytes>;

// Its text is the plugin's last warning.
struct NetError : std::runtime_error {
  NetError(nccl::abi::Status code, const std::string& text) : std::runtime_error(text), status(code) {}
  nccl::abi::Status status;
};

struct NetDevice {
  std::string name;
  std::string pci_path;
  int speed_mbps;
  float latency_us;
  int max_group;
};

struct NetBuffer {
  ByteSpan bytes;
  int tag = 0;
  void* registration = nullptr;
};

// Calls that would have to wait return null.
class Net {
 public:
  // Loads and initialises the plugin. The destructor finalises and unloads it.
  static std::unique_ptr<Net> load(int version = 12);
  virtual ~Net() = default;

  virtual std::string name() = 0;
  virtual int devices() = 0;
  virtual NetDevice device(int index) = 0;
  virtual void* listen(int device, NetHandle& handle) = 0;
  virtual void* connect(int device, NetHandle& handle) = 0;
  virtual void* accept(void* listener) = 0;
  virtual void* register_memory(void* connection, ByteSpan bytes) = 0;
  virtual void deregister(void* connection, void* registration) = 0;
  virtual void* send(void* sender, const NetBuffer& buffer) = 0;
  // `polled`: as for LL and LL128, which NCCL tells from version 9.
  virtual void* receive(void* receiver, std::span<const NetBuffer> group, bool polled = false) = 0;
  virtual bool test(void* request, int* sizes = nullptr) = 0;
  virtual void close_sender(void* sender) = 0;
  virtual void close_receiver(void* receiver) = 0;
  virtual void close_listener(void* listener) = 0;
};

// The lines that the plugin has logged since the last call, each starting with WARN or INFO.
std::string take_net_log();
// Called for each line, where it is set.
inline void (*on_net_log)() = nullptr;

}  // namespace spindrift::test
