#include "transport/packet_guard.h"

#include "base/crc32c.h"

namespace spindrift::transport {
namespace {

std::uint64_t epoch_of(std::uint64_t nonce) { return nonce / wire::kPacketsPerKey; }

bool serves(const Session::Key& key, std::uint64_t epoch) { return key.cipher && key.epoch == epoch; }

}  // namespace

// Lent memory may change while it is read, so the trailer has to be computed from the very bytes that leave.
template <typename Finish>
void PacketGuard::finish_copies(Burst& burst, const Finish& finish) {
  if (burst.joined().empty()) {
    outgoing_.resize(Burst::kMaxBytes);
    burst.join(outgoing_);
  }
  for (const iovec& packet : burst.pieces())
    finish(ByteSpan(static_cast<std::byte*>(packet.iov_base), packet.iov_len));
}

void PacketGuard::add_checksums(Burst& burst) {
  finish_copies(burst, [](ByteSpan packet) {
    ByteWriter(packet.last(wire::kChecksumBytes))
        .write(crc32c(packet.first(packet.size() - wire::kChecksumBytes)));
  });
}

bool PacketGuard::checksum_holds(ByteView packet) {
  return ByteReader(packet.last(wire::kChecksumBytes)).read<std::uint32_t>() ==
         crc32c(packet.first(packet.size() - wire::kChecksumBytes));
}

// A pairing id is drawn afresh for each pair, direction and life, so a key never meets a nonce twice.
std::unique_ptr<Cipher> PacketGuard::derive(const wire::Header& header, std::uint64_t epoch) const {
  const std::array<std::uint64_t, 3> context = {header.destination, header.pairing, epoch};
  return keyring_->derive(std::as_bytes(std::span(context)));
}

void PacketGuard::seal(Burst& burst, Session& session, std::uint64_t& next_nonce) {
  finish_copies(burst, [&](ByteSpan packet) {
    const std::uint64_t nonce = next_nonce++;
    const auto header = ByteReader(packet).read<wire::Header>();
    if (!serves(session.sealing, epoch_of(nonce)))
      session.sealing = {epoch_of(nonce), derive(header, epoch_of(nonce))};
    const ByteSpan text = packet.first(packet.size() - sizeof(wire::Seal)).subspan(sizeof(header));
    const Cipher::Tag tag = session.sealing.cipher->seal(nonce, packet.first(sizeof(header)), text);
    ByteWriter(packet.last(sizeof(wire::Seal))).write(wire::Seal{nonce, tag});
  });
}

std::optional<PacketGuard::Opened> PacketGuard::open(const wire::Header& header, ByteView packet,
                                                     const Session* session) {
  const auto seal = ByteReader(packet.last(sizeof(wire::Seal))).read<wire::Seal>();
  const std::uint64_t epoch = epoch_of(seal.nonce);
  const Session::Key* known = session != nullptr ? &session->opening[epoch % 2] : nullptr;
  Opened opened{.nonce = seal.nonce};
  if (known == nullptr || !serves(*known, epoch)) opened.new_cipher = derive(header, epoch);
  Cipher& cipher = opened.new_cipher || known == nullptr ? *opened.new_cipher : *known->cipher;

  const ByteView sealed = wire::sections_of(header, packet);
  incoming_.resize(wire::kMaxPacketBytes);
  const ByteSpan text = ByteSpan(incoming_).first(sealed.size());
  if (!cipher.open(seal.nonce, packet.first(sizeof(header)), sealed, seal.tag, text)) return std::nullopt;
  opened.sections = text;
  return opened;
}

bool PacketGuard::commit(Opened& opened, Session& session) {
  if (!session.replays.admit(opened.nonce)) return false;
  const std::uint64_t epoch = epoch_of(opened.nonce);
  if (opened.new_cipher) session.opening[epoch % 2] = {epoch, std::move(opened.new_cipher)};
  return true;
}

}  // namespace spindrift::transport
