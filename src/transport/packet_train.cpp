#include "transport/packet_train.h"

#include "base/prefetch.h"

namespace spindrift::transport {
namespace {

// A packet with any other flag has to be handled by itself.
constexpr std::uint16_t kPlainFlags = wire::kHasData | wire::kHasEcho | wire::kBacklog;
// Where the two numbers that differ begin and end.
constexpr std::size_t kSequenceAt = offsetof(wire::Header, sequence);
constexpr std::size_t kBetweenAt = kSequenceAt + sizeof(std::uint32_t);
constexpr std::size_t kOffsetAt = sizeof(wire::Header) + sizeof(wire::ChunkHeader);
constexpr std::size_t kRecordAt = kOffsetAt + sizeof(std::uint32_t);

}  // namespace

PacketTrain::PacketTrain(const wire::Packet& leader, ByteView bytes)
    : packet_bytes_(leader.header.packet_bytes) {
  if ((leader.header.flags & ~kPlainFlags) != 0 || leader.header.piece != 0 || leader.chunks.empty()) return;
  ByteReader reader(leader.chunks);
  chunk_ = wire::read_chunk(reader);
  const std::size_t start_bytes = packet_bytes_ - chunk_.payload.size();
  if (!reader.rest().empty() || chunk_.payload.size() <= link::kMaxUncutBytes ||
      start_bytes != kRecordAt + chunk_.header.size()) {
    return;
  }
  for (std::uint32_t next = 1; (next + 1) * packet_bytes_ <= bytes.size(); packets_ = next++) {
    const ByteView packet = bytes.subspan(next * packet_bytes_);
    const auto same = [&](std::size_t from, std::size_t to) {
      return std::memcmp(&packet[from], &bytes[from], to - from) == 0;
    };
    const auto number_at = [&](std::size_t at) {
      return ByteReader(packet.subspan(at)).read<std::uint32_t>();
    };
    if (!same(0, kSequenceAt) || number_at(kSequenceAt) != leader.header.sequence + next ||
        !same(kBetweenAt, kOffsetAt) ||
        number_at(kOffsetAt) != chunk_.offset + next * chunk_.payload.size() ||
        !same(kRecordAt, start_bytes)) {
      return;
    }
  }
}

link::Fragment PacketTrain::fragment() {
  return {.header = chunk_.header,
          .offset = chunk_.offset + chunk_.payload.size(),
          .bytes = packets_ * chunk_.payload.size(),
          .remote = this};
}

bool PacketTrain::read_into(const link::Payload& destination, std::uint64_t skipped_bytes) {
  const std::size_t each_bytes = chunk_.payload.size();
  const std::byte* payload = chunk_.payload.data() + (1 + skipped_bytes / each_bytes) * packet_bytes_;
  std::size_t taken_bytes = skipped_bytes % each_bytes;
  destination.for_each_piece([&](ByteSpan room) {
    while (!room.empty()) {
      const std::size_t bytes = std::min(room.size(), each_bytes - taken_bytes);
      if (bytes < kShortCopyBytes) prefetch(room.data() + kShortCopyBytes, bytes);
      std::memcpy(room.data(), payload + taken_bytes, bytes);
      room = room.subspan(bytes);
      if (taken_bytes += bytes; taken_bytes == each_bytes) {
        taken_bytes = 0;
        payload += packet_bytes_;
      }
    }
  });
  return true;
}

}  // namespace spindrift::transport
