#pragma once

#include <tsl/robin_map.h>

#include <memory>
#include <optional>

#include "base/address.h"
#include "link/payload.h"
#include "transport/counters.h"
#include "transport/packet_guard.h"

namespace spindrift::transport {

// Writes and checks the packets of a datagram endpoint, which have SRD's header and trailers and nothing else
// of it.
class DatagramCodec {
 public:
  struct Message {
    std::uint64_t source = 0;  // its incarnation
    std::optional<std::uint64_t> remote_data;
    ByteView payload;  // valid until the next call, and while the packet is
  };

  // What a packet leaves for a message, whatever the peer's settings.
  static std::size_t room_bytes(std::size_t packet_bytes, bool has_key);

  // `pairing` must be random. `keyring` may be null.
  DatagramCodec(const Address& own, std::uint64_t pairing, const Keyring* keyring);

  // Into an empty burst, which may then point at the payload.
  void write(const Address& peer, const link::Payload& payload, std::optional<std::uint64_t> remote_data,
             Burst& burst);
  // A packet that fails is counted, and changes nothing.
  std::optional<Message> read(ByteView packet);

  const Counters& counters() const { return counters_; }

 private:
  // Keys are kept for the peers that are in use. Of the others, one nonce is enough to refuse a replay.
  class Sessions {
   public:
    Session* find(std::uint64_t id) const;
    Session& open(std::uint64_t id);

   private:
    tsl::robin_map<std::uint64_t, std::unique_ptr<Session>> open_;
    tsl::robin_map<std::uint64_t, std::uint64_t> opened_ends_;
  };

  Address own_;
  std::uint64_t pairing_;
  bool has_key_;
  PacketGuard guard_;
  Sessions destinations_;  // by incarnation
  Sessions sources_;       // by pairing
  std::uint64_t next_nonce_ = 0;
  Counters counters_;
};

}  // namespace spindrift::transport
