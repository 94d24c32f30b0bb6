#include "shm/inbound.h"

#include <fmt/format.h>

#include <cerrno>
#include <cstring>
#include <utility>

#include "shm/uncached_copy.h"

namespace spindrift::shm {
namespace {

// Ring bytes in one batch, so that a busy peer starves neither the others nor the caller. An offer ends it.
constexpr std::uint32_t kBatchBytes = 16 * kKiB;

class OfferedBytes final : public link::RemoteBytes {
 public:
  OfferedBytes(const Channel& channel, const PeerMemory& memory, const Offer& offer, link::Payload source)
      : channel_(channel), memory_(memory), offer_(offer), source_(source) {}

  bool stands() const { return offer_.withdrawn.load() == 0 && channel_.peer_life() == Life::kOpen; }
  bool lost() const { return lost_; }
  std::uint64_t read_bytes() const { return read_bytes_; }

  // The lender withdraws before it changes the memory, so bytes read before the offer falls are good.
  bool read_into(const link::Payload& destination, std::uint64_t skipped_bytes) override {
    if (destination.empty()) return !lost_;
    lost_ = lost_ || !stands() ||
            memory_.read(source_.slice(skipped_bytes, destination.size()), destination) != 0;
    full_fence();
    lost_ = lost_ || !stands();
    read_bytes_ += destination.size();
    return !lost_;
  }

 private:
  const Channel& channel_;
  const PeerMemory& memory_;
  const Offer& offer_;
  link::Payload source_;
  bool lost_ = false;
  std::uint64_t read_bytes_ = 0;
};

class UncachedBytes final : public link::RemoteBytes {
 public:
  explicit UncachedBytes(const std::byte* source) : source_(source) {}

  bool read_into(const link::Payload& destination, std::uint64_t skipped_bytes) override {
    const std::byte* next = source_ + skipped_bytes;
    destination.for_each_piece(
        [&](ByteSpan piece) { read_uncached(piece, std::exchange(next, next + piece.size())); });
    return true;
  }

 private:
  const std::byte* source_;
};

// Empty when the extent makes no sense.
link::Payload checked_payload(const Offer::Extent& extent) {
  if (extent.iov_count > extent.iovs.size() || extent.offset > UINT64_MAX - kMaxOfferBytes) return {};
  const std::span<const iovec> iovs(extent.iovs.data(), extent.iov_count);
  for (const iovec& iov : iovs) {
    if (iov.iov_len > kMaxOfferBytes) return {};
  }
  const link::Payload payload(iovs);
  return payload.size() <= kMaxOfferBytes ? payload : link::Payload();
}

}  // namespace

Inbound::Inbound(Context& context, link::PeerId peer, Channel channel, PeerMemory memory)
    : channel_(std::move(channel)),
      context_(context),
      peer_(peer),
      memory_(memory),
      access_(context.config.single_copy ? Access::kUnknown : Access::kRefused) {
  channel_.accept(context_.counters);
}

bool Inbound::deliver() {
  for (std::uint32_t batch_bytes = 0; batch_bytes < kBatchBytes;) {
    const Mark mark = next_mark();
    if (mark.sequence != next_.sequence) break;
    const std::uint32_t bytes = footprint(mark);
    if (mark.kind == Kind::kWrap) {
      next_.offset = kRingStart;
    } else if (next_.offset + bytes < kSegmentBytes) {
      if (!consume(mark, channel_.segment().at(next_.offset))) ++context_.counters.malformed_records;
      next_.offset += bytes;
    } else {
      return false;
    }
    ++next_.sequence;
    batch_bytes += mark.kind == Kind::kOffer ? kBatchBytes : bytes;
  }
  channel_.segment().control().progress.store(next_, std::memory_order_release);
  channel_.wake_peer(context_.counters);
  return true;
}

void Inbound::drain() {
  // Bounded, since a writer that is alive after all could go on for ever.
  for (std::uint32_t batch = 0; batch < kSegmentBytes / kLineBytes && ready(); ++batch) {
    if (!deliver()) return;
  }
}

// False when the record makes no sense.
bool Inbound::consume(const Mark& mark, std::byte* record) {
  if (mark.header_bytes > link::kMaxHeaderBytes) return false;
  std::byte* prefix = record + sizeof(Mark);
  const ByteView header(prefix + prefix_bytes(mark.kind), mark.header_bytes);
  link::Fragment fragment{
      .header = header, .bytes = mark.payload_bytes, .data = header.data() + header.size()};
  UncachedBytes uncached(fragment.data);
  switch (mark.kind) {
    case Kind::kStart:
      break;
    case Kind::kUncached:
      fragment.remote = &uncached;
      context_.counters.uncached_bytes += fragment.bytes;
      [[fallthrough]];
    case Kind::kRest:
      std::memcpy(&fragment.offset, prefix, sizeof(fragment.offset));
      if (fragment.bytes == 0 || fragment.offset > UINT64_MAX - fragment.bytes) return false;
      break;
    case Kind::kOffer:
      return take(header, *reinterpret_cast<Offer*>(prefix));
    case Kind::kPing:
      return true;
    default:
      return false;
  }
  count(fragment);
  return context_.sink.on_fragment(peer_, fragment);
}

bool Inbound::take(ByteView header, Offer& offer) {
  const Offer::Extent extent = offer.extent;
  std::atomic_signal_fence(std::memory_order_seq_cst);  // or the compiler may read the ring again
  const link::Payload source = checked_payload(extent);
  if (source.empty()) return false;

  OfferedBytes remote(channel_, memory_, offer, source);
  if (!remote.stands() || !may_read_peer()) {
    ++context_.counters.single_copy_misses;
    if (access_ == Access::kRefused) offer.outcome.store(Outcome::kRefused, std::memory_order_relaxed);
    return true;
  }

  const link::Fragment fragment{
      .header = header, .offset = extent.offset, .bytes = source.size(), .remote = &remote};
  const bool sensible = context_.sink.on_fragment(peer_, fragment);
  if (remote.lost()) {
    ++context_.counters.single_copy_misses;
    access_ = Access::kUnknown;  // the peer may have died, or changed its credentials
  } else {
    offer.outcome.store(Outcome::kTaken, std::memory_order_relaxed);
    context_.counters.single_copy_bytes += remote.read_bytes();
    count(fragment);
  }
  return sensible;
}

bool Inbound::may_read_peer() {
  if (access_ != Access::kUnknown) return access_ == Access::kAllowed;
  const int error = memory_.visible() ? memory_.probe() : ESRCH;
  access_ = error == 0 ? Access::kAllowed : Access::kRefused;

  // A peer that has gone is reported by its hang-up.
  const bool gone = memory_.visible() && (error == ESRCH || error == EFAULT);
  if (error != 0 && !gone) {
    const std::string cause =
        memory_.visible() ? describe("process_vm_readv", error) : "it is in another pid namespace";
    context_.tell_once(Notice::kNoSingleCopy,
                       fmt::format("cannot read the memory of a peer on this host ({}), so large messages "
                                   "from it are copied twice",
                                   cause));
  }
  return error == 0;
}

void Inbound::count(const link::Fragment& fragment) {
  if (fragment.offset == 0) ++context_.counters.records_received;
  context_.counters.bytes_received += fragment.bytes;
}

}  // namespace spindrift::shm
