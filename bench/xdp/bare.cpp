// AF_XDP with nothing on top, as the yardstick of the xdp backend. Its frames are made once: it copies no
// payload, sums no checksum, and acknowledges and retransmits nothing.
//   bare bandwidth|latency RANK PEER_ADDRESS COUNT
// As with gauge, COUNT is MiB or round trips, and rank 0 prints Gb/s or microseconds one way.

#include <arpa/inet.h>
#include <linux/bpf.h>

#include <cerrno>
#include <cstdio>
#include <stdexcept>

#include "io/clock.h"
#include "io/xdp/filter.h"
#include "io/xdp/frame.h"
#include "io/xdp/lease.h"
#include "io/xdp/next_hops.h"
#include "io/xdp/ring.h"

namespace spindrift::io::xdp {
namespace {

constexpr std::uint16_t kPort = 4791;
constexpr std::size_t kBufferBytes = 2 * kKiB;
constexpr std::uint32_t kRingPlaces = 2048;
constexpr std::uint32_t kPaths = 64;
constexpr std::uint32_t kBatch = 32;  // the most that one system call sends

void insist(bool holds, const std::string& what) {
  if (!holds) throw std::runtime_error(what + ": " + describe_errno(errno));
}

template <typename Value>
Value or_throw(Result<Value> result) {
  if (!result) throw std::runtime_error(result.error().message);
  if constexpr (!std::is_void_v<Value>) return std::move(*result);
}

class Loop {
 public:
  Loop(Interface interface, const Locator& peer, std::size_t payload_bytes) {
    interface.locator.port = kPort;
    std::string note;
    filter_ = or_throw(Filter::attach(interface, 1, XdpMode::kCopy, note));
    open_rings(interface.index);
    or_throw(filter_.add({.endpoint = interface.locator}, socket_.get(), interface.mtu));

    const auto next_hop = or_throw(NextHops::open(interface, false)).find(peer, now());
    insist(next_hop.has_value(), "the next hop is unknown");
    FrameAddresses addresses{.next_hop = *next_hop, .source = interface.locator, .destination = peer};
    DeviceControl(interface.name).read_mac(addresses.own_mac);
    std::vector<std::byte> payload(payload_bytes);
    const iovec piece{payload.data(), payload.size()};
    for (std::uint32_t path = 0; path < kPaths; ++path, ++addresses.source.port) {
      const std::uint64_t buffer = (kRingPlaces + path) * kBufferBytes;
      frames_[path] = {buffer,
                       static_cast<std::uint32_t>(write_frame(addresses, {&piece, 1}, pool_.at(buffer)))};
    }
  }

  void send(std::uint32_t frames) {
    for (std::uint32_t path = next_path_; path < next_path_ + frames; ++path)
      sends_.push(frames_[path % kPaths]);
    next_path_ += frames - frames % kBatch;  // a lone frame keeps to its path
    sends_.publish();
    for (const Nanos limit = now() + kSecond; sends_.untaken() > 0;) {
      sendto(socket_.get(), nullptr, 0, MSG_DONTWAIT, nullptr, 0);
      if (sends_.untaken() > 0) insist(now() < limit, "cannot send");
    }
    for (std::uint32_t count = completions_.waiting(); count > 0; --count) completions_.pop();
    completions_.release();
  }

  // Spins until some have come. Zero when none does in time.
  std::uint32_t receive(Nanos patience_ns) {
    for (const Nanos limit = now() + patience_ns; received_.waiting() == 0;) {
      if (now() > limit) return 0;
    }
    const std::uint32_t count = received_.waiting();
    for (std::uint32_t index = 0; index < count; ++index) fill_.push(received_.pop().addr);
    received_.release();
    fill_.publish();
    return count;
  }

 private:
  void open_rings(unsigned interface) {
    const int fd = socket_.get();
    xdp_umem_reg pool;
    std::memset(&pool, 0, sizeof(pool));
    pool.len = (kRingPlaces + kPaths) * kBufferBytes;
    pool.chunk_size = kBufferBytes;
    insist(pool_.map(pool.len), "cannot allocate");
    pool.addr = reinterpret_cast<std::uintptr_t>(pool_.at(0));
    insist(setsockopt(fd, SOL_XDP, XDP_UMEM_REG, &pool, sizeof(pool)) == 0 &&
               fill_.open(fd, kFillRing, kRingPlaces) &&
               completions_.open(fd, kCompletionRing, kRingPlaces) &&
               received_.open(fd, kReceiveRing, kRingPlaces) && sends_.open(fd, kSendRing, kRingPlaces),
           "cannot set up the rings");
    for (std::uint64_t buffer = 0; buffer < kRingPlaces; ++buffer) fill_.push(buffer * kBufferBytes);
    fill_.publish();
    const sockaddr_xdp address{
        .sxdp_family = AF_XDP, .sxdp_flags = XDP_USE_NEED_WAKEUP, .sxdp_ifindex = interface};
    for (const RetryTimer retries;
         bind(fd, reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0;)
      insist(retries.wait(), "cannot bind");
  }

  Filter filter_;
  Mapping pool_;
  FileDescriptor socket_{socket(AF_XDP, SOCK_RAW, 0)};
  BufferRing fill_;
  BufferRing completions_;
  FrameRing received_;
  FrameRing sends_;
  std::array<xdp_desc, kPaths> frames_{};
  std::uint32_t next_path_ = 0;
};

// Rank 0 calls until rank 1 answers.
void meet(Loop& loop, int rank) {
  if (rank == 1) insist(loop.receive(10 * kSecond) > 0, "the peer has not called");
  for (int calls = 0; loop.send(1), rank == 0 && loop.receive(50 * kMillisecond) == 0; ++calls)
    insist(calls < 200, "the peer has not answered");
}

double stream_gbps(Loop& loop, int rank, std::size_t frames, std::size_t payload_bytes) {
  for (std::size_t sent = 0; rank == 1 && sent < frames; sent += kBatch) loop.send(kBatch);
  if (rank == 1) return 0;
  insist(loop.receive(kSecond) > 0, "nothing came");
  const Nanos start = now();
  Nanos end = start;
  std::size_t received = 0;
  for (; const std::uint32_t count = loop.receive(50 * kMillisecond); end = now()) received += count;
  return static_cast<double>(8 * received * payload_bytes) / static_cast<double>(end - start);
}

double one_way_us(Loop& loop, int rank, std::size_t trips) {
  const Nanos start = now();
  for (std::size_t trip = 0; trip < trips; ++trip) {
    if (rank == 0) loop.send(1);
    insist(loop.receive(kSecond) > 0, "a frame was lost");
    if (rank == 1) loop.send(1);
  }
  return static_cast<double>(now() - start) / static_cast<double>(2 * trips * kMicrosecond);
}

void measure(bool bandwidth, int rank, const char* peer_address, std::size_t count) {
  Locator peer{.type = Locator::Type::kIpv4, .port = kPort};
  insist(inet_pton(AF_INET, peer_address, peer.host.data()) == 1, "not an IPv4 address");
  const Interface interface = or_throw(usable_interfaces("")).front();
  const std::size_t payload_bytes =
      bandwidth ? kEthernetBytes + interface.mtu - payload_offset(peer.type) : 8;
  insist(XDP_PACKET_HEADROOM + payload_offset(peer.type) + payload_bytes <= kBufferBytes,
         "the MTU is too large");
  Loop loop(interface, peer, payload_bytes);
  meet(loop, rank);
  if (!bandwidth) one_way_us(loop, rank, count / 4);
  const double figure = bandwidth ? stream_gbps(loop, rank, count * kMiB / payload_bytes, payload_bytes)
                                  : one_way_us(loop, rank, count);
  if (rank == 0) std::printf("%.3f\n", figure);
}

}  // namespace
}  // namespace spindrift::io::xdp

int main(int count, char** words) try {
  if (count != 5) throw std::runtime_error("usage: bare bandwidth|latency RANK PEER_ADDRESS COUNT");
  spindrift::io::xdp::measure(words[1] == std::string_view("bandwidth"), std::stoi(words[2]), words[3],
                              std::stoul(words[4]));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "bare: %s\n", error.what());
  return 1;
}
