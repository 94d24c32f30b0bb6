#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "base/address.h"
#include "base/file_descriptor.h"
#include "provider/node.h"

namespace spindrift::test {

// A UDP socket on loopback that stands before an endpoint, and records and passes on what is sent to it.
class Tap {
 public:
  // May change the packet. False drops it.
  using Filter = std::function<bool(Bytes& packet)>;

  Tap() = default;
  explicit Tap(const Name& endpoint) { stand_before(endpoint); }
  ~Tap();

  void stand_before(const Name& endpoint);

  // The endpoint's name, with our port.
  Name name() const;
  // Inserts that name, and has the node use it in place of the one that the endpoint's packets give.
  fi_addr_t insert_into(const Node& node) const;

  void set_filter(Filter filter);
  // Before stand_before().
  void stop_recording() { records_ = false; }
  std::vector<Bytes> recording() const;
  // It is in the endpoint's socket when this returns.
  void send(ByteView packet) const;

 private:
  void relay();

  Name endpoint_{};
  FileDescriptor socket_;
  Locator place_;
  mutable std::mutex mutex_;
  Filter filter_;
  bool records_ = true;
  std::vector<Bytes> recording_;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

// A pair whose packets pass through taps. Each is address 0 of the other.
struct TappedPair {
  TappedPair() {
    to_left.stand_before(left.name());
    to_right.stand_before(right.name());
    to_right.insert_into(left);
    to_left.insert_into(right);
  }

  // The taps come first, to pass on the nodes' goodbyes.
  Tap to_left;
  Tap to_right;
  Node left;
  Node right;
};

}  // namespace spindrift::test
