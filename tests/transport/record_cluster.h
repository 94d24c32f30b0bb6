#pragma once

#include <gtest/gtest.h>

#include <deque>
#include <map>

#include "support/pattern.h"
#include "support/virtual_fabric.h"

namespace spindrift::test {

// Transports that exchange numbered records. Every byte that arrives is checked for content and for repeats.
class RecordCluster {
 public:
  explicit RecordCluster(std::size_t hosts, const VirtualFabric::Options& options = {}) : fabric(options) {
    for (std::size_t number = 0; number < hosts; ++number) add_host();
  }

  void add_host() { fabric.add_host(sinks_.emplace_back(*this)); }

  // Returns the record's number. Up to 16 KiB go by copy, as in the message layer.
  std::size_t send(std::size_t from, std::size_t to, std::size_t bytes) {
    const std::size_t number = records_.size();
    Record& record = records_.emplace_back();
    record.data = make_pattern(bytes, number);
    record.may_be_copied = lets_copy;
    if (lets_copy) record.lent_copy = record.data;
    record.iov = {(lets_copy ? record.lent_copy : record.data).data(), bytes};
    record.payload = link::Payload({&record.iov, 1});
    record.missing_bytes = bytes;
    record.header_bytes = sizeof(number);
    record.bulk = bytes > 64 * kKiB;
    std::memcpy(record.header.data(), &number, sizeof(number));
    ++undelivered_;
    if (bytes <= 16 * kKiB) {
      transport(from).send(fabric.peer(from, to), ByteView(record.header).first(sizeof(number)),
                           record.payload);
    } else {
      ++loans_out;
      transport(from).lend(fabric.peer(from, to), record);
    }
    return number;
  }

  // How long it took until everything sent so far had arrived and all loans were back.
  Nanos finish() {
    const Nanos start = fabric.now();
    EXPECT_TRUE(fabric.run_until([&] { return undelivered_ == 0 && loans_out == 0; })) << "stalled";
    return fabric.now() - start;
  }

  Nanos transfer(std::size_t from, std::size_t to, std::size_t bytes) {
    send(from, to, bytes);
    return finish();
  }

  Nanos delivered_at(std::size_t number) const { return records_[number].delivered_at; }
  std::size_t missing_bytes(std::size_t number) const { return records_[number].missing_bytes; }
  transport::Transport& transport(std::size_t host) { return fabric.host(host).transport; }
  const transport::Counters& counters(std::size_t host) { return transport(host).counters(); }

 private:
  struct Record : link::Loan {
    std::vector<std::byte> data;
    std::vector<std::byte> lent_copy;  // cleared when it comes back
    iovec iov{};
    std::map<std::uint64_t, std::uint64_t> arrived;  // ends by starts
    std::size_t missing_bytes = 0;
    Nanos delivered_at = 0;
  };

  class CheckingSink final : public link::Sink {
   public:
    explicit CheckingSink(RecordCluster& cluster) : cluster_(cluster) {}

    bool on_fragment(link::PeerId /*peer*/, const link::Fragment& fragment) override {
      Record& record = cluster_.records_.at(ByteReader(fragment.header).read<std::size_t>());
      const std::uint64_t end = fragment.offset + fragment.bytes;
      const auto [entry, added] = record.arrived.emplace(fragment.offset, end);
      const bool overlaps = (entry != record.arrived.begin() && std::prev(entry)->second > fragment.offset) ||
                            (std::next(entry) != record.arrived.end() && std::next(entry)->first < end);
      EXPECT_TRUE(added && !overlaps) << "delivered twice";
      std::vector<std::byte> bytes(fragment.bytes);
      const iovec whole{bytes.data(), bytes.size()};
      EXPECT_TRUE(fragment.copy_to(link::Payload({&whole, 1})) && end <= record.data.size() &&
                  std::equal(bytes.begin(), bytes.end(), record.data.data() + fragment.offset));
      ++cluster_.fragments;
      record.missing_bytes -= fragment.bytes;
      if (record.missing_bytes == 0) {
        record.delivered_at = cluster_.fabric.now();
        --cluster_.undelivered_;
      }
      return true;
    }

    void on_loan_returned(link::PeerId /*peer*/, link::Loan& loan, bool delivered) override {
      --cluster_.loans_out;
      cluster_.loans_failed += delivered ? 0 : 1;
      auto& record = static_cast<Record&>(loan);
      EXPECT_TRUE(!delivered || record.missing_bytes == 0 || record.may_be_copied) << "returned too soon";
      std::ranges::fill(record.lent_copy, std::byte{0});
    }

    void on_peer_failed(link::PeerId /*peer*/, link::PeerFailure failure) override {
      cluster_.failures.push_back(failure);
    }

    bool waits_for(link::PeerId /*peer*/) override { return cluster_.waiting; }

   private:
    RecordCluster& cluster_;
  };

  std::deque<Record> records_;
  std::deque<CheckingSink> sinks_;
  std::size_t undelivered_ = 0;

 public:
  VirtualFabric fabric;
  std::size_t loans_out = 0;
  std::size_t loans_failed = 0;
  std::size_t fragments = 0;
  bool lets_copy = false;  // the carrier, and so return a loan before it has been delivered
  bool waiting = false;    // every sink, for every peer
  std::vector<link::PeerFailure> failures;
};

inline double gbps(std::size_t bytes, Nanos duration_ns) {
  return static_cast<double>(bytes) * 8 / static_cast<double>(duration_ns);
}

using Packets = std::vector<std::vector<std::byte>>;

// From now on, all that the host sends.
inline void record_packets(RecordCluster& cluster, std::size_t host, Packets& recorded) {
  cluster.fabric.faults().drops = [host, &recorded](std::size_t from, ByteView packet) {
    if (from == host) recorded.emplace_back(packet.begin(), packet.end());
    return false;
  };
}

inline void inject(RecordCluster& cluster, std::size_t host, ByteView packet) {
  cluster.transport(host).handle_datagram({packet, cluster.fabric.now()}, cluster.fabric.now());
}

inline wire::Header header_of(ByteView packet) { return ByteReader(packet).read<wire::Header>(); }

}  // namespace spindrift::test
