#pragma once

#include <cstdlib>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "transport/transport.h"

namespace spindrift::test {

struct VirtualLink {
  double gbps = 25;
  Nanos delay_ns = 2 * kMicrosecond;
  std::size_t buffer_bytes = 4 * kMiB;
  std::size_t mark_above_bytes = SIZE_MAX;  // ECN
  double loss = 0;
  std::size_t max_packet_bytes = SIZE_MAX;  // larger ones vanish

  Nanos busy_until = 0;
  std::uint64_t carried_bytes = 0;
  std::uint64_t overflows = 0;
  std::size_t peak_queue_bytes = 0;
};

// Memory that stays as it is for as long as a packet refers to it, like pages that the kernel holds.
class VirtualPages final : public std::pmr::memory_resource {
 public:
  std::shared_ptr<const std::byte> refer_to(const std::byte* byte) const {
    return {std::prev(blocks_.upper_bound(byte))->second, byte};
  }
  std::size_t blocks() const { return blocks_.size(); }
  std::size_t allocations() const { return allocations_; }

 private:
  void* do_allocate(std::size_t bytes, std::size_t alignment) override {
    const std::shared_ptr<void> block(std::aligned_alloc(alignment, bytes), std::free);
    ++allocations_;
    return blocks_.emplace(static_cast<const std::byte*>(block.get()), block).first->second.get();
  }
  void do_deallocate(void* start, std::size_t /*bytes*/, std::size_t /*alignment*/) override {
    blocks_.erase(static_cast<const std::byte*>(start));
  }
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  std::map<const std::byte*, std::shared_ptr<void>> blocks_;
  std::size_t allocations_ = 0;
};

// Real transports on a leaf-spine fabric in virtual time. The same seed gives the same run.
//
// A packet crosses its host's uplink, the spine that its path hashes to, and the destination's downlink. Each
// spine is two links: one for packets to a higher host number, one for those to a lower.
class VirtualFabric {
 public:
  struct Options {
    std::uint64_t seed = 1;
    std::size_t spines = 4;
    std::uint16_t packet_bytes = 4096;
    VirtualLink edge{.gbps = 100};
    VirtualLink spine;
    transport::Config transport;
    std::size_t rails = 1;  // each host's interfaces, with edge links of their own
    std::size_t ranks_per_host =
        1;  // so many numbers in a row share their IP addresses, though not their links
    std::uint16_t site = 10 << 8;  // the first and third bytes of every address
    bool checksums = false;
    bool zero_copy = false;   // hosts send from the transport's own pages
    Nanos coalescing_ns = 0;  // between a host's interrupts; it then joins a flow's packets, as GRO does
    Nanos start_at = kSecond;
  };

  // They can be changed at any time.
  struct Faults {
    double duplication = 0;
    double reordering = 0;  // a packet is then delayed by up to `reorder_ns`, even within its path
    Nanos reorder_ns = 200 * kMicrosecond;
    double pausing = 0;  // a host that gets a packet then stops for up to `pause_ns`
    Nanos pause_ns = 3 * kMillisecond;
    double corruption = 0;                                         // of one bit
    std::size_t max_packet_bytes = SIZE_MAX;                       // larger ones vanish
    unsigned cut_rails = 0;                                        // a bit for each
    std::function<bool(std::size_t from, ByteView packet)> drops;  // sees every packet as it leaves
  };

  struct Host {
    Host(const Address& address, const Options& options, link::Sink& sink, std::uint64_t seed);

    link::PeerDirectory directory;
    transport::Transport transport;
    VirtualLink uplink;
    VirtualLink downlink;
    std::vector<VirtualLink> further_links;  // up and down, for each rail after the first
    Nanos paused_until = 0;
  };

  explicit VirtualFabric(const Options& options);

  // Hosts are numbered from 0 as they are added.
  Host& add_host(link::Sink& sink);
  // A new endpoint on the same port, which gets the packets that were on their way to the old one.
  Host& restart_host(std::size_t number, link::Sink& sink);
  Host& host(std::size_t number) { return *hosts_[number]; }
  // What host `from` calls host `to`.
  link::PeerId peer(std::size_t from, std::size_t to);

  Options& options() { return options_; }
  Faults& faults() { return faults_; }
  VirtualLink& spine(std::size_t number, bool upward) { return spines_[2 * number + (upward ? 1 : 0)]; }
  void set_loss(double probability);

  const VirtualPages& pages() const { return pages_; }
  // Packets whose memory was written to before they had left their host.
  std::size_t overwritten_packets() const { return overwritten_packets_; }
  std::size_t joined_packets() const { return joined_packets_; }

  Nanos now() const { return now_; }
  // Sends what a post would send, without the poll that ends a run of small messages.
  void flush(std::size_t host);
  // False when `done` is still false after `limit_ns`.
  bool run_until(const std::function<bool()>& done, Nanos limit_ns = 30 * kSecond);
  void run_for(Nanos duration_ns);

 private:
  struct Flight {
    std::vector<std::byte> bytes;
    std::shared_ptr<const std::byte> original;  // of those bytes, while the host has no copy of its own
    std::size_t from = 0;
    std::size_t to = 0;
    std::size_t spine = 0;
    std::size_t rail = 0;
    int hops = 0;
    bool marked = false;
    Nanos arrived_at = 0;
    std::size_t segment_bytes = 0;  // of the first of its packets
  };

  VirtualLink& next_link(const Flight& flight);
  void forward(Flight flight);
  static bool can_join(const Flight& datagram, const Flight& next);
  void arrive(Flight flight);
  void poll(std::size_t number);
  Nanos next_event_at() const;

  VirtualPages pages_;
  std::size_t overwritten_packets_ = 0;
  std::size_t joined_packets_ = 0;
  Options options_;
  Faults faults_;
  Random random_;
  Nanos now_;
  std::vector<std::unique_ptr<Host>> hosts_;
  std::vector<std::vector<Flight>> inboxes_;
  std::vector<VirtualLink> spines_;
  std::multimap<Nanos, Flight> flights_;
  Burst burst_;
};

}  // namespace spindrift::test
