#include "transport/datagram_codec.h"

namespace spindrift::transport {
namespace {

constexpr std::size_t kMaxOpenSessions = 1024;

}  // namespace

std::size_t DatagramCodec::room_bytes(std::size_t packet_bytes, bool has_key) {
  return packet_bytes - sizeof(wire::Header) - sizeof(wire::DatagramHeader) -
         wire::trailer_bytes(has_key ? wire::kSealed : wire::kChecksummed);
}

DatagramCodec::DatagramCodec(const Address& own, std::uint64_t pairing, const Keyring* keyring)
    : own_(own),
      pairing_(pairing | std::uint64_t{1} << 63),
      has_key_(keyring != nullptr),
      guard_({.keyring = keyring}) {}

void DatagramCodec::write(const Address& peer, const link::Payload& payload,
                          std::optional<std::uint64_t> remote_data, Burst& burst) {
  static constexpr std::array<std::byte, sizeof(wire::Seal)> kBlankTrailer{};
  const bool checksums = own_.wants_checksums || peer.wants_checksums;
  const std::uint16_t protection = has_key_ ? wire::kSealed : checksums ? wire::kChecksummed : 0;
  const ByteView trailer = ByteView(kBlankTrailer).first(wire::trailer_bytes(protection));
  const std::size_t packet_bytes =
      sizeof(wire::Header) + sizeof(wire::DatagramHeader) + payload.size() + trailer.size();

  ByteWriter writer(burst.header_room());
  writer.write(wire::Header{.packet_bytes = static_cast<std::uint16_t>(packet_bytes),
                            .flags = protection,
                            .destination = peer.incarnation,
                            .pairing = pairing_});
  writer.write(wire::DatagramHeader{
      .source = own_.incarnation, .data = remote_data.value_or(0), .has_data = remote_data.has_value()});
  burst.add_packet(writer.written().size());
  payload.for_each_piece([&](ByteView piece) { burst.add_piece(piece); });
  if (!trailer.empty()) burst.add_piece(trailer);
  if (protection == wire::kChecksummed) guard_.add_checksums(burst);
  if (protection == wire::kSealed) guard_.seal(burst, destinations_.open(peer.incarnation), next_nonce_);
  ++counters_.packets_sent;
}

std::optional<DatagramCodec::Message> DatagramCodec::read(ByteView packet) {
  const auto refuse = [](std::uint64_t& counter) {
    ++counter;
    return std::nullopt;
  };
  wire::Header header;
  if (!wire::parse_header(packet, header) || header.packet_bytes != packet.size() ||
      (header.flags & ~wire::kProtections) != 0) {
    return refuse(counters_.malformed_packets);
  }
  if (header.destination != own_.incarnation) return refuse(counters_.stray_packets);
  const bool checksum_fails = header.has(wire::kChecksummed) ? !PacketGuard::checksum_holds(packet)
                                                             : own_.wants_checksums && !has_key_;
  if (header.has(wire::kSealed) != has_key_ || checksum_fails) return refuse(counters_.corrupt_packets);

  ByteView sections = wire::sections_of(header, packet);
  if (has_key_) {
    std::optional<PacketGuard::Opened> opened = guard_.open(header, packet, sources_.find(header.pairing));
    if (!opened) return refuse(counters_.corrupt_packets);
    if (!PacketGuard::commit(*opened, sources_.open(header.pairing)))
      return refuse(counters_.replayed_packets);
    sections = opened->sections;
  }
  ByteReader reader(sections);
  const auto own_header = reader.read<wire::DatagramHeader>();
  if (!reader.ok() || own_header.has_data > 1) return refuse(counters_.malformed_packets);
  ++counters_.packets_received;
  return Message{.source = own_header.source,
                 .remote_data = own_header.has_data != 0 ? std::optional(+own_header.data) : std::nullopt,
                 .payload = reader.rest()};
}

Session* DatagramCodec::Sessions::find(std::uint64_t id) const {
  const auto entry = open_.find(id);
  return entry == open_.end() ? nullptr : entry->second.get();
}

Session& DatagramCodec::Sessions::open(std::uint64_t id) {
  if (Session* session = find(id)) return *session;
  if (open_.size() == kMaxOpenSessions) {
    for (const auto& [closed, session] : open_) {
      if (session->replays.end() > 0) opened_ends_[closed] = session->replays.end();
    }
    open_.clear();
  }
  const auto known = opened_ends_.find(id);
  return *(open_[id] = std::make_unique<Session>(known == opened_ends_.end() ? 0 : known->second));
}

}  // namespace spindrift::transport
