#pragma once

#include <vector>

#include "message/messenger.h"
#include "transport/transport.h"

namespace spindrift::bench {

// A message layer on a transport, with no socket under them.
class Node final : link::Router, link::Sink, message::CompletionSink {
 public:
  Node(std::uint64_t number, std::uint16_t packet_bytes)
      : directory_(address_of(number, packet_bytes)),
        transport_({}, directory_, *this, number),
        messenger_({}, *this, regions_, *this),
        peer_(directory_.intern(address_of(3 - number, packet_bytes))) {}

  void send(const iovec& buffer, std::uint64_t tag) {
    message::SendRequest request;
    request.peer = peer_;
    request.iovs = {&buffer, 1};
    request.tagged = true;
    request.tag = tag;
    failed_ |= messenger_.send(request) != message::PostResult::kPosted;
    ++pending_;
  }

  void receive(const iovec& buffer, std::uint64_t tag) {
    messenger_.receive({.peer = peer_, .iovs = {&buffer, 1}, .tagged = true, .tag = tag});
    ++pending_;
  }

  // Hands over all that it has to send. One copy stands in for the kernel's two.
  void transmit_to(Node& other, Nanos now) {
    transport_.end_runs();
    if (transport_.next_deadline() <= now) transport_.handle_timeouts(now, now);
    while (transport_.poll_transmit(now, burst_)) {
      ByteWriter writer(wire_);
      for (const iovec& piece : burst_.pieces())
        writer.append({static_cast<std::byte*>(piece.iov_base), piece.iov_len});
      other.transport_.handle_datagram({writer.written(), now + 1}, now + 1);
    }
  }

  std::size_t pending() const { return pending_; }
  bool failed() const { return failed_; }
  std::uint64_t packets_sent() const { return transport_.counters().packets_sent; }

 private:
  static Address address_of(std::uint64_t number, std::uint16_t packet_bytes) {
    Address address{.incarnation = number, .max_packet_bytes = packet_bytes};
    address.locators.add(
        {.type = Locator::Type::kIpv4, .port = static_cast<std::uint16_t>(number), .host = {10}});
    return address;
  }

  link::Carrier& carrier_for(link::PeerId /*peer*/) override { return transport_; }
  bool on_fragment(link::PeerId peer, const link::Fragment& fragment) override {
    return messenger_.on_fragment(peer, fragment);
  }
  void on_loan_returned(link::PeerId peer, link::Loan& loan, bool delivered) override {
    messenger_.on_loan_returned(peer, loan, delivered);
  }
  void on_peer_failed(link::PeerId /*peer*/, link::PeerFailure /*failure*/) override { failed_ = true; }
  void on_completion(const message::Completion& completion) override {
    failed_ |= completion.status != message::Status::kOk;
    --pending_;
  }

  link::PeerDirectory directory_;
  transport::Transport transport_;
  message::RegionTable regions_;
  message::Messenger messenger_;
  link::PeerId peer_;
  std::size_t pending_ = 0;
  bool failed_ = false;
  Burst burst_;
  std::vector<std::byte> wire_ = std::vector<std::byte>(Burst::kMaxBytes);
};

// Two nodes on a perfect cable, in virtual time.
struct Pair {
  explicit Pair(std::uint16_t packet_bytes) : sender(1, packet_bytes), receiver(2, packet_bytes) {}

  void exchange() {
    sender.transmit_to(receiver, now += 5 * kMicrosecond);
    receiver.transmit_to(sender, now += 5 * kMicrosecond);
  }

  // Until no more than so many receives are left.
  void finish(std::size_t posted = 0) {
    do {
      exchange();
    } while ((sender.pending() > 0 || receiver.pending() > posted) && !failed());
  }

  bool failed() const { return sender.failed() || receiver.failed(); }
  std::uint64_t packets() const { return sender.packets_sent() + receiver.packets_sent(); }

  Node sender;
  Node receiver;
  Nanos now = kSecond;
};

}  // namespace spindrift::bench
