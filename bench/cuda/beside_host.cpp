// Times messages between device buffers beside messages between host buffers, between two threads that have a
// domain each. bench/cuda/run starts it.

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <thread>

#include "cuda/buffer.h"

namespace spindrift::test {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kRounds = 7;
constexpr std::size_t kBytesPerTiming = 256 * kMiB;

void await(const Node& node, std::size_t completions) {
  for (fi_cq_tagged_entry entry{}; completions > 0;) {
    const ssize_t result = fi_cq_read(node.queue, &entry, 1);
    if (result != -FI_EAGAIN) must(result);
    if (result == 1) --completions;
  }
}

class Side {
 public:
  Side(const Node& node, Place place, std::size_t bytes, std::size_t window, bool leads) : node_(node) {
    for (std::size_t index = 0; index < window; ++index)
      buffers_.emplace_back(node, place, bytes, leads ? index : 99);
  }

  void send(std::size_t bytes, std::size_t count) const {
    for (std::size_t index = 0; index < count; ++index) {
      const Buffer& buffer = buffers_[index];
      post([&] { return fi_send(node_.endpoint, buffer.data(), bytes, buffer.descriptor(), 0, nullptr); });
    }
    await(node_, count);
  }

  void receive(std::size_t bytes, std::size_t count) const {
    for (std::size_t index = 0; index < count; ++index)
      must(fi_recv(node_.endpoint, buffers_[index].data(), bytes, buffers_[index].descriptor(), 0, nullptr));
    await(node_, count);
  }

  void check() const {
    for (std::size_t index = 0; index < buffers_.size(); ++index)
      must(buffers_[index].holds(buffers_[index].size(), index) ? 0 : -FI_ECRC);
  }

 private:
  const Node& node_;
  std::deque<Buffer> buffers_;
};

// Seconds for one message one way. With a window of one it is an echo, and otherwise a stream whose every
// window is answered by an empty message.
double time_messages(const Pair& pair, Place place, std::size_t bytes, std::size_t window) {
  const Side leader(pair.left, place, bytes, window, true);
  const Side follower(pair.right, place, bytes, window, false);
  const std::size_t answer_bytes = window == 1 ? bytes : 0;
  const std::size_t turns = std::clamp<std::size_t>(kBytesPerTiming / bytes / window, 2, 500);
  std::jthread other([&] {
    for (std::size_t turn = 0; turn <= turns; ++turn) {
      follower.receive(bytes, window);
      follower.send(answer_bytes, 1);
    }
  });
  Clock::time_point start;
  for (std::size_t turn = 0; turn <= turns; ++turn) {
    if (turn == 1) start = Clock::now();
    leader.send(bytes, window);
    leader.receive(answer_bytes, 1);
  }
  const std::chrono::duration<double> took = Clock::now() - start;
  other.join();
  leader.check();
  follower.check();
  return took.count() / static_cast<double>(turns * (window == 1 ? 2 : window));
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

void compare(const Pair& pair, const char* carrier, std::size_t bytes, std::size_t window) {
  std::vector<double> host;
  std::vector<double> device;
  std::vector<double> ratios;
  for (int round = 0; round < kRounds; ++round) {
    host.push_back(time_messages(pair, Place::kHost, bytes, window));
    device.push_back(time_messages(pair, Place::kDevice, bytes, window));
    ratios.push_back(host.back() / device.back());
  }
  const auto gbps = [&](double seconds) { return static_cast<double>(bytes) * 8e-9 / seconds; };
  fmt::print("{:8}{:8}{:>10}{:10.1f}{:8.1f}{:10.1f}{:8.1f}{:8.2f}\n", carrier,
             window == 1 ? "echo" : "stream", bytes, median(host) * 1e6, gbps(median(host)),
             median(device) * 1e6, gbps(median(device)), median(ratios));
  std::fflush(stdout);
}

void compare_all() {
  prepare_gpu();
  setenv("FI_PROVIDER", "spindrift", 1);
  setenv("FI_SPINDRIFT_IFACE", "lo", 1);
  fmt::print("{:8}{:8}{:>10}{:>10}{:>8}{:>10}{:>8}{:>8}\n", "carrier", "pattern", "bytes", "host us", "Gb/s",
             "device us", "Gb/s", "ratio");
  for (const char* carrier : {"udp", "shm"}) {
    setenv("FI_SPINDRIFT_SHM", std::string_view(carrier) == "shm" ? "on" : "off", 1);
    const Pair pair(kDeviceOptions);
    for (const std::size_t bytes : {std::size_t{8}, 64 * kKiB, kMiB, 16 * kMiB}) {
      for (const std::size_t window : {1, 8}) compare(pair, carrier, bytes, window);
    }
  }
}

}  // namespace
}  // namespace spindrift::test

int main() try { spindrift::test::compare_all(); } catch (const std::exception& error) {
  fmt::print(stderr, "beside_host: {}\n", error.what());
  return 1;
}
