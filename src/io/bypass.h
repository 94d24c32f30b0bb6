#pragma once

// What the runtime needs of the optional AF_XDP module. docs/os-bypass.md describes the whole.

#include <poll.h>

#include <memory>
#include <string>
#include <vector>

#include "base/counters.h"
#include "base/packets.h"
#include "base/result.h"
#include "io/interface.h"
#include "io/udp/socket.h"

namespace spindrift::io {

// Fastest first, after kAuto.
enum class XdpMode : std::uint8_t { kAuto, kZeroCopy, kCopy, kGeneric };
inline constexpr std::array<std::string_view, 4> kXdpModeNames = {"auto", "zero-copy", "copy", "generic"};

// One endpoint's way around the kernel's network stack. The endpoint keeps its UDP sockets, for whatever does
// not take this way.
class Bypass {
 public:
  struct Options {
    std::vector<Interface> rails;  // with the port that the endpoint receives on
    XdpMode mode = XdpMode::kAuto;
    std::size_t queues = 0;  // of each interface, for this process; zero: its share
    std::size_t buffer_bytes = 0;
    PortRange ports;
    std::uint8_t dscp = 0;
    void (*warn)(std::string_view message) = nullptr;
    void (*inform)(std::string_view message) = nullptr;
  };

  struct Traits {
    std::string mode;                  // of each rail, with commas
    std::size_t queues = 0;            // that it owns; with none, the kernel carries everything
    std::size_t max_packet_bytes = 0;  // that a frame holds
    std::size_t capacity_bytes = 0;    // of packets that can wait to be read
    bool hears_everything = false;     // from other hosts: none of their packets takes the kernel's way
  };

  struct Batch {
    std::span<const Datagram> datagrams;  // valid until the next receive()
    Nanos read_at = 0;
    Nanos read_up_to = 0;  // all that arrived before this has been read
  };

  struct Survey {
    std::size_t queues = 0;        // that the interface receives on
    std::size_t locked_bytes = 0;  // by all ranks together
  };

  virtual ~Bypass() = default;

  virtual const Traits& traits() const = 0;
  // Never blocks, and makes no system call unless the driver asks for one.
  virtual Batch receive() = 0;
  // False when the kernel has to send it. Otherwise it leaves by the next flush().
  virtual bool send(const Burst& burst, Nanos now) = 0;
  // False when a device was too busy to take it all. Nothing else sends the rest, so call again soon.
  virtual bool flush() = 0;
  virtual void add_waits(std::vector<pollfd>& waits) const = 0;
  virtual void report(CounterSink& sink) const = 0;
};

// What the module exports. These are C++ interfaces, so it has to be of the provider's own version.
struct BypassModule {
  const char* version;
  // Whether this kernel and this process's privileges allow AF_XDP. It changes nothing.
  Result<> (*check_host)();
  // What so many ranks would find on an interface, and take of it. It changes nothing either.
  Result<Bypass::Survey> (*survey)(const Interface& interface, const Bypass::Options& options,
                                   std::size_t ranks);
  Result<std::unique_ptr<Bypass>> (*open)(const Bypass::Options& options);
};

// The module that belongs to the provider in that file; by default, to the file that holds this code. It is
// never unloaded.
Result<const BypassModule*> load_bypass_module(std::string provider_path = "");

}  // namespace spindrift::io
