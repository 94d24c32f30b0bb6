// The RDMA protocol: the receiver offers each buffer, and the sender writes to it, over several lanes or
// rails if the message is large. A small message does not wait for the offer: it goes eagerly, into the
// endpoint's inbox.

#include <tsl/robin_map.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "nccl/connection.h"
#include "nccl/endpoint.h"
#include "nccl/staging.h"

namespace spindrift::nccl {
namespace {

// Offers and eager messages may come before their request, but never more than can be open at their sender.
constexpr std::size_t kMaxAhead = abi::kMaxRequests * kMaxGroup;

// Up to a step of LL, which is for latency, a message is not worth handing to another thread.
constexpr std::int64_t kMaxCallersBytes = 64 * kKiB;

// Takes the entry for a message out of a list of those that came ahead.
template <typename Entry>
std::optional<Entry> take_entry(std::vector<Entry>& entries, MessageId message) {
  const auto found = std::find_if(entries.begin(), entries.end(),
                                  [&](const Entry& entry) { return entry.message == message; });
  if (found == entries.end()) return std::nullopt;
  std::optional<Entry> taken = std::move(*found);
  entries.erase(found);
  return taken;
}

class RdmaConnection : public Connection {
 public:
  using Connection::Connection;

 protected:
  // The request waits for the part to be matched.
  MessageId number(Request& request, Part& part) {
    part.ordinal = next_ordinals_.try_emplace(part.tag, kFirstOrdinal).first.value()++;
    part.unmatched = true;
    ++request.pending;
    return {part.tag, part.ordinal};
  }

  std::pair<Request*, Part*> find_unmatched(MessageId message) {
    for (Request* request = requests().front(); request != nullptr; request = requests().next(*request)) {
      for (Part& part : request->parts()) {
        if (part.unmatched && MessageId{part.tag, part.ordinal} == message) return {request, &part};
      }
    }
    return {};
  }

  std::uint8_t take_turn(std::size_t& turn, std::size_t among) {
    return static_cast<std::uint8_t>((id() + (turn = (turn + 1) % among)) % among);
  }

  std::size_t offer_bytes() const { return ReceiveOffer::bytes_for(rails() + lanes()); }

 private:
  tsl::robin_map<std::int32_t, std::uint32_t> next_ordinals_;  // by tag
};

class RdmaSender final : public RdmaConnection {
 public:
  using RdmaConnection::RdmaConnection;

 private:
  // Even an eager send waits for its offer, which bounds what the receiver has to keep.
  void start(Request& request) override {
    Part& part = request.parts().front();
    const MessageId message = number(request, part);
    part.moved_bytes = static_cast<int>(part.bytes.size());
    if (is_eager(part)) send_eagerly(request, part, message);
    if (const std::optional<ReceiveOffer> offer = take_entry(offers_, message)) follow(request, part, *offer);
  }

  void on_offers(ByteView offers) override {
    for (; offers.size() >= offer_bytes(); offers = offers.subspan(offer_bytes())) {
      ReceiveOffer offer{};
      std::memcpy(&offer, offers.data(), offer_bytes());
      if (const auto [request, part] = find_unmatched(offer.message); request != nullptr) {
        follow(*request, *part, offer);
      } else if (offers_.size() < kMaxAhead) {
        offers_.push_back(offer);
      }
    }
  }

  bool is_eager(const Part& part) const {
    return std::ssize(part.bytes) <= std::min(endpoint().settings().eager_bytes, peer_eager_bytes());
  }

  // Small and medium messages take turns apart, so that small ones cannot leave a rail all the medium ones.
  std::uint8_t next_rail(std::size_t bytes) {
    const bool small = static_cast<std::int64_t>(bytes) < endpoint().settings().small_bytes;
    return take_turn(small ? small_turn_ : medium_turn_, rails());
  }

  std::uint8_t next_lane() { return static_cast<std::uint8_t>(rails() + take_turn(lane_turn_, lanes())); }

  void send_eagerly(Request& request, const Part& part, MessageId message) {
    const RegisteredBuffer copy = endpoint().buffers().acquire(sizeof(EagerHeader) + part.bytes.size());
    ByteWriter writer(copy.bytes);
    writer.write(EagerHeader{.to = peer_id(), .message = message});
    writer.append(part.bytes);
    submit({.verb = Work::Verb::kTaggedSend,
            .rail = next_rail(part.bytes.size()),
            .buffer = copy,
            .tag = kEagerTag,
            .request = &request});
  }

  void follow(Request& request, Part& part, const ReceiveOffer& offer) {
    if (part.bytes.size() > offer.bytes) return fail_as_too_long(part.bytes.size(), offer.bytes);
    if (!is_eager(part)) write(request, source_of(part), offer);
    part.unmatched = false;
    advance(request);
  }

  void write(Request& request, const RegisteredBuffer& source, const ReceiveOffer& offer) {
    constexpr std::size_t kCutBytes = 128;
    const std::size_t bytes = source.bytes.size();
    const std::int64_t least_bytes = endpoint().settings().stripe_bytes;
    const bool on_lanes = lanes() > 0 && std::ssize(source.bytes) > std::min(kMaxCallersBytes, least_bytes);
    std::size_t ways = std::ssize(source.bytes) > least_bytes ? rails() : 1;
    if (on_lanes) ways = std::min<std::size_t>({(bytes - 1) / least_bytes + 1, lanes(), kMaxStripes});
    const std::size_t stripe_bytes = (bytes / ways / kCutBytes + 1) * kCutBytes;
    const std::size_t stripes = std::max<std::size_t>((bytes + stripe_bytes - 1) / stripe_bytes, 1);
    const Stripe stripe{.message_bytes = static_cast<std::uint32_t>(bytes),
                        .to = peer_id() & kConnectionIdMask,
                        .slot = offer.slot & 0xffU,
                        .stripes = stripes & 0xfU};
    for (std::size_t offset = 0, left = stripes; left > 0; offset += stripe_bytes, --left) {
      const std::uint8_t rail = on_lanes ? next_lane() : next_rail(bytes);
      Work work{
          .verb = Work::Verb::kWrite,
          .rail = rail,
          .buffer = {source.bytes.subspan(offset, std::min(stripe_bytes, bytes - offset)), source.region},
          .borrowed = true,
          .tag = std::bit_cast<std::uint64_t>(stripe),
          .target = {offer.targets[rail].address + offset, offer.targets[rail].key},
          .request = &request};
      // The completion data then follows on the same socket, in an empty write.
      if (endpoint().domain().setup().is_fragile && bytes > 0) {
        Work payload = work;
        payload.tag = 0;
        submit(payload);
        work.buffer.bytes = work.buffer.bytes.first(0);
      }
      submit(work);
    }
  }

  std::vector<ReceiveOffer> offers_;  // that came before their send
  std::size_t small_turn_ = 0;
  std::size_t medium_turn_ = 0;
  std::size_t lane_turn_ = 0;
};

class RdmaReceiver final : public RdmaConnection {
 public:
  using RdmaConnection::RdmaConnection;

 private:
  struct KeptMessage {
    MessageId message;
    std::vector<std::byte> payload;
  };

  void start(Request& request) override {
    request.group =
        static_cast<std::uint8_t>(std::find(groups_.begin(), groups_.end(), nullptr) - groups_.begin());
    groups_.at(request.group) = &request;
    const RegisteredBuffer control =
        endpoint().buffers().acquire(sizeof(ConnectionId) + request.part_count * offer_bytes());
    ByteWriter writer(control.bytes);
    writer.write(peer_id());
    std::uint32_t slot = request.group * kMaxGroup;
    for (Part& part : request.parts()) {
      const ReceiveOffer offer = make_offer(request, part, slot++);
      writer.append({reinterpret_cast<const std::byte*>(&offer), offer_bytes()});
    }
    const std::uint8_t rail = endpoint().settings().spread_control ? take_turn(control_turn_, rails()) : 0;
    submit({.verb = Work::Verb::kSend, .rail = rail, .buffer = control, .request = &request});

    request.early = request.polled && endpoint().domain().setup().completes_early;
    endpoint().counters().early_completions += request.early;
    for (Part& part : request.parts()) {
      if (const auto kept = take_entry(kept_, {part.tag, part.ordinal}))
        deliver(request, part, kept->payload);
    }
  }

  ReceiveOffer make_offer(Request& request, Part& part, std::uint32_t slot) {
    ReceiveOffer offer{.message = number(request, part),
                       .bytes = static_cast<std::uint32_t>(part.bytes.size()),
                       .slot = slot};
    bool staged = false;
    const RegisteredBuffer destination = destination_of(request, part, staged);
    if (staged) part.staging = destination;
    for (std::size_t rail = 0; rail < rails() + lanes(); ++rail)
      offer.targets[rail] = destination.region->target(rail, destination.bytes.data());
    return offer;
  }

  void on_eager(MessageId message, ByteView payload) override {
    if (const auto [request, part] = find_unmatched(message); request != nullptr) {
      deliver(*request, *part, payload);
    } else if (kept_.size() < kMaxAhead) {
      kept_.push_back({message, {payload.begin(), payload.end()}});
    }
  }

  void on_stripe(Stripe stripe) override {
    Request* request = groups_[stripe.slot / kMaxGroup];
    if (request == nullptr) return;
    Part& part = request->all_parts[stripe.slot % kMaxGroup];
    if (!part.unmatched || stripe.message_bytes > part.bytes.size() || ++part.stripes < stripe.stripes)
      return;
    if (part.staging) copy_flags_last(part.bytes.data(), part.staging.bytes.first(stripe.message_bytes));
    finish(*request, part, stripe.message_bytes);
  }

  void deliver(Request& request, Part& part, ByteView payload) {
    if (payload.size() > part.bytes.size()) return fail_as_too_long(payload.size(), part.bytes.size());
    copy_flags_last(part.bytes.data(), payload);
    finish(request, part, payload.size());
  }

  void finish(Request& request, Part& part, std::size_t bytes) {
    endpoint().buffers().release(part.staging);
    part.moved_bytes = static_cast<int>(bytes);
    part.unmatched = false;
    advance(request);
  }

  void on_end(Request& request) override { groups_[request.group] = nullptr; }

  bool exposes_memory() override {
    const auto is_exposed = [](const Part& part) { return part.unmatched && !part.staging; };
    return std::any_of(groups_.begin(), groups_.end(), [&](const Request* request) {
      return request != nullptr &&
             std::any_of(request->all_parts.begin(), request->all_parts.end(), is_exposed);
    });
  }

  std::array<Request*, abi::kMaxRequests> groups_{};
  std::vector<KeptMessage> kept_;  // eager messages that came before their receive
  std::size_t control_turn_ = 0;
};

}  // namespace

std::unique_ptr<Connection> make_rdma_connection(Endpoint& endpoint, const Connection::Identity& identity) {
  if (identity.sends) return std::make_unique<RdmaSender>(endpoint, identity);
  return std::make_unique<RdmaReceiver>(endpoint, identity);
}

}  // namespace spindrift::nccl
