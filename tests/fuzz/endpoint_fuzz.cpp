// Two live endpoints and whoever owns the wire between them. The input is a list of steps: the endpoints post
// operations, and their packets are delivered, dropped, repeated, altered or made up. Those get the right
// incarnation and checksum, so that they reach the state behind the checks.

#include <deque>

#include "base/crc32c.h"
#include "fuzz/live_endpoint.h"
#include "message/atomic_ops.h"

namespace spindrift::fuzz {

class Exchange {
 public:
  explicit Exchange(ByteView input) : input_(input) {
    const unsigned mode = byte();
    const bool sealed = mode % 4 == 1;
    const transport::Config config{.paths = 4,
                                   .send_pages = mode >= 128 ? std::pmr::new_delete_resource() : nullptr,
                                   .peer_timeout_ns = 2 * kSecond,
                                   .tombstones = mode / 4 % 2,
                                   .keyring = sealed ? &keyring_ : nullptr,
                                   .first_sequence = UINT32_MAX - 5,
                                   .first_nonce = wire::kPacketsPerKey - 5};
    for (std::uint8_t side = 0; side < 2; ++side) {
      Address own{.incarnation = side + 1U,
                  .key_fingerprint = sealed,
                  .max_packet_bytes = static_cast<std::uint16_t>(mode / 8 % 2 == 0 ? 9000 : 1400),
                  .wants_checksums = mode % 4 == 2};
      const std::uint8_t rails = mode / 16 % 2 + 1;
      for (std::uint8_t rail = 0; rail < rails; ++rail) {
        own.locators.add({.type = Locator::Type::kIpv4, .port = side, .host = {10, rail}});
      }
      const message::Config messages{.eager_bytes = mode / 32 % 2 == 0 ? 64 * kKiB : kKiB,
                                     .unexpected_bytes = mode / 64 % 2 == 0 ? kMiB : 0};
      sides_[side].endpoint = std::make_unique<LiveEndpoint>(own, config, messages);
    }
  }

  void run() {
    while (!input_.rest().empty()) {
      const unsigned choice = byte();
      step(choice / 2 % 16, sides_[choice % 2], sides_[1 - choice % 2]);
      for (Side& side : sides_) transmit(side);
    }
    for (Side& side : sides_) side.endpoint->check_ending();
  }

 private:
  using Bytes = std::vector<std::byte>;
  static constexpr std::size_t kMaxPacketsOnTheWire = 64;

  struct Side {
    std::unique_ptr<LiveEndpoint> endpoint;
    std::deque<Bytes> sent;
    wire::Header last_data;

    const Address& address() const { return endpoint->directory.address(link::kSelf); }
  };

  unsigned byte() { return input_.read<std::uint8_t>(); }
  ByteView some_bytes() {
    const std::size_t wanted = byte();
    return input_.take(std::min(wanted, input_.rest().size()));
  }
  // Up to about 64 KiB, and mostly far less.
  std::size_t length() {
    const unsigned code = byte();
    return code < 128 ? code : (code % 16 + 1) << (code / 16 - 3);
  }

  void step(unsigned kind, Side& side, Side& other) {
    LiveEndpoint& endpoint = *side.endpoint;
    const auto peer = [&] { return endpoint.directory.intern(other.address()); };
    switch (kind) {
      case 0:
        return send(endpoint, peer());
      case 1:
        return receive(endpoint, peer());
      case 2:
        return access(endpoint, peer());
      case 3:
        return make_up_record(endpoint, peer());
      case 4:
        return make_up_packet(side, other);
      case 5:
      case 6:
        return alter(side);
      case 7:
        if (!side.sent.empty()) side.sent.pop_front();
        return;
      case 8:  // out of turn, and again later
        if (!side.sent.empty()) deliver(side.sent[byte() % side.sent.size()], other);
        return;
      case 9:
        now_ += Nanos{1} << byte() % 32;
        endpoint.transport.end_runs();
        return endpoint.transport.handle_timeouts(now_, now_);
      case 10:
        return disturb(endpoint, peer());
      case 11:
        return deliver_all(side, other, wire::kMinPacketBytes);
      case 12:
        if (side.sent.empty()) return;
        deliver(side.sent.front(), other);
        return side.sent.pop_front();
      case 13:
        return deliver_joined(side, other);
      default:
        return deliver_all(side, other, SIZE_MAX);
    }
  }

  void disturb(LiveEndpoint& endpoint, link::PeerId peer) {
    switch (byte() % 4) {
      case 0:
        return endpoint.cancel_oldest();
      case 1:
        return endpoint.remove_region();
      case 2:
        return endpoint.forget(peer);
      default:
        return endpoint.transport.say_goodbye(0);
    }
  }

  message::Outgoing outgoing(LiveEndpoint::Posted& posted, link::PeerId peer) {
    const unsigned options = byte();
    return {.peer = peer,
            .iovs = posted.buffer.iovs(),
            .ticket = {&posted},
            .remote_data = options % 2 == 0 ? std::nullopt : std::optional<std::uint64_t>(options),
            .level = static_cast<message::CompletionLevel>(options / 2 % 4),
            .inject = options / 8 % 2 != 0 && posted.bytes <= message::kMaxInjectBytes,
            .fence = options / 16 % 4 == 3};
  }

  void send(LiveEndpoint& endpoint, link::PeerId peer) {
    LiveEndpoint::Posted& posted = endpoint.prepare(length());
    const unsigned tag = byte() % 4;
    if (endpoint.messenger.send({outgoing(posted, peer), tag > 0, tag}) != message::PostResult::kPosted) {
      endpoint.withdraw(posted);
    }
  }

  void receive(LiveEndpoint& endpoint, link::PeerId peer) {
    using Mode = message::ReceiveRequest::Mode;
    const unsigned options = byte();
    message::ReceiveRequest request{.peer = options % 2 == 0 ? peer : link::kAnyPeer,
                                    .mode = static_cast<Mode>(options / 16 % 7),
                                    .tagged = options / 2 % 4 > 0,
                                    .tag = options / 2 % 4,
                                    .ignore = options / 8 % 2,
                                    .min_free_bytes = 16};
    if (request.mode == Mode::kReceive || request.mode == Mode::kMultiReceive) {
      LiveEndpoint::Posted& posted = endpoint.prepare(length());
      posted.receive = true;
      posted.multi_receive = request.mode == Mode::kMultiReceive;
      request.tagged &= !posted.multi_receive;
      request.iovs = posted.buffer.iovs().last(posted.multi_receive ? 1 : 2);
      request.ticket = {&posted};
    }
    endpoint.messenger.receive(request);
  }

  void access(LiveEndpoint& endpoint, link::PeerId peer) {
    const unsigned kind = byte();
    const auto type = static_cast<message::AtomicType>(byte() % 16);
    const auto op = static_cast<message::AtomicOp>(kind / 4 % 19);
    const bool atomic = kind % 4 >= 2 && message::atomic_valid(type, op);
    const std::size_t unit = atomic ? message::size_of(type) : 1;
    const std::size_t units = atomic ? length() % (message::kMaxAtomicBytes / unit) : length();
    std::array<message::RemoteRange, 2> ranges;
    for (const std::size_t index : {0, 1}) ranges[index] = {byte() % 4, length(), (units + index) / 2 * unit};

    LiveEndpoint::Posted& posted = endpoint.prepare(units * unit);
    message::AtomicRequest request{{outgoing(posted, peer), ranges}, type, op, posted.buffer.iovs()};
    if (kind % 2 == 0) request.result = request.iovs;
    message::Messenger& messenger = endpoint.messenger;
    const message::PostResult result = atomic          ? messenger.atomic(request)
                                       : kind % 2 == 0 ? messenger.read(request)
                                                       : messenger.write(request);
    if (result != message::PostResult::kPosted) endpoint.withdraw(posted);
  }

  void make_up_record(LiveEndpoint& endpoint, link::PeerId peer) {
    const ByteView header = some_bytes();
    const SplitBuffer payload(length());
    endpoint.transport.send(peer, header.first(std::min(header.size(), link::kMaxHeaderBytes)),
                            link::Payload(payload.iovs()));
  }

  // Its pairing and its sequence number count from the real ones.
  void make_up_packet(Side& side, Side& other) {
    wire::Header header{.rail = static_cast<std::uint8_t>(byte()),
                        .flags = input_.read<std::uint16_t>(),
                        .path = static_cast<std::uint8_t>(byte()),
                        .echo_path = static_cast<std::uint8_t>(byte()),
                        .attempt = static_cast<std::uint8_t>(byte()),
                        .piece = static_cast<std::uint8_t>(byte()),
                        .pairing = side.last_data.pairing + byte() / 64,
                        .sequence = side.last_data.sequence + input_.read<std::int16_t>()};
    const ByteView sections = some_bytes();
    Bytes packet(sizeof(header) + sections.size() + length() % wire::kMaxPacketBytes);
    header.packet_bytes = static_cast<std::uint16_t>(packet.size());
    ByteWriter writer(packet);
    writer.write(header);
    writer.append(sections);
    deliver(packet, other);
  }

  void alter(Side& side) {
    if (side.sent.empty()) return;
    Bytes& packet = side.sent[byte() % side.sent.size()];
    const std::size_t offset = byte() % packet.size();
    const ByteView mask = some_bytes();
    for (std::size_t index = 0; index < mask.size() && offset + index < packet.size(); ++index) {
      packet[offset + index] ^= mask[index];
    }
  }

  void deliver_all(Side& side, Side& other, std::size_t most_bytes) {
    for (Bytes& packet : side.sent) {
      if (packet.size() <= most_bytes) deliver(packet, other);
    }
    side.sent.clear();
  }

  // As one datagram, as receive offload would.
  void deliver_joined(Side& side, Side& other) {
    Bytes joined;
    for (; !side.sent.empty() && joined.size() + side.sent.front().size() <= Burst::kMaxBytes;
         side.sent.pop_front())
      joined.insert(joined.end(), side.sent.front().begin(), side.sent.front().end());
    if (!joined.empty()) deliver(joined, other);
  }

  void deliver(Bytes& packet, Side& to) {
    std::memcpy(&packet[offsetof(wire::Header, destination)], &to.address().incarnation,
                sizeof(std::uint64_t));
    if (wire::Header header; wire::parse_header(packet, header) && header.has(wire::kChecksummed)) {
      const ByteSpan whole = ByteSpan(packet).first(header.packet_bytes);
      ByteWriter(whole.last(wire::kChecksumBytes))
          .write(crc32c(whole.first(whole.size() - wire::kChecksumBytes)));
    }
    now_ += kMicrosecond;
    to.endpoint->transport.handle_datagram({packet, now_}, now_);
  }

  void transmit(Side& side) {
    while (side.endpoint->transport.poll_transmit(now_, burst_)) {
      require(burst_.bytes() <= Burst::kMaxBytes && burst_.rail() < side.address().locators.size(),
              "a burst can be sent");
      for (std::size_t index = 0; index < burst_.packets(); ++index) {
        const link::Payload pieces(burst_.pieces_of(index));
        Bytes packet(pieces.size());
        pieces.copy_to(packet.data());
        wire::Packet parsed;
        require(wire::parse_header(packet, parsed.header) && parsed.header.packet_bytes == packet.size() &&
                    wire::parse_sections(wire::sections_of(parsed.header, packet), parsed),
                "what is sent can be parsed");
        require(
            packet.size() <= std::min<std::size_t>(burst_.segment_bytes(), side.address().max_packet_bytes),
            "a packet fits its burst and its interface");
        if (parsed.header.has(wire::kHasData)) side.last_data = parsed.header;
        if (side.sent.size() < kMaxPacketsOnTheWire) side.sent.push_back(std::move(packet));
      }
    }
  }

  ByteReader input_;
  OpenKeyring keyring_;
  Nanos now_ = kSecond;
  std::array<Side, 2> sides_;
  Burst burst_;
};

void run_exchange(ByteView input) { Exchange(input).run(); }

}  // namespace spindrift::fuzz

SPINDRIFT_FUZZ_TARGET(spindrift::fuzz::run_exchange);
