#pragma once

#include <algorithm>
#include <list>

#include "fuzz/fuzz.h"
#include "message/messenger.h"
#include "transport/transport.h"

namespace spindrift::fuzz {

// Lets every seal pass, as for a peer that has the key.
class OpenKeyring final : public Keyring {
 public:
  std::unique_ptr<Cipher> derive(ByteView /*context*/) const override { return std::make_unique<Copier>(); }
  std::uint16_t fingerprint() const override { return 1; }

 private:
  struct Copier final : Cipher {
    Tag seal(std::uint64_t /*nonce*/, ByteView /*clear*/, ByteSpan /*text*/) override { return {}; }
    bool open(std::uint64_t /*nonce*/, ByteView /*clear*/, ByteView sealed, const Tag& /*tag*/,
              ByteSpan text) override {
      if (!sealed.empty()) std::memcpy(text.data(), sealed.data(), sealed.size());
      return true;
    }
  };
};

// Two allocations, so that the sanitizer sees a step past the end of either.
class SplitBuffer {
 public:
  explicit SplitBuffer(std::size_t bytes) {
    for (std::size_t part = 0; part < 2; ++part) {
      const std::size_t part_bytes = part == 0 ? bytes / 3 : bytes - bytes / 3;
      parts_[part] = std::make_unique_for_overwrite<std::byte[]>(part_bytes);
      iovs_[part] = {std::memset(parts_[part].get(), kFill, part_bytes), part_bytes};
    }
  }

  std::span<const iovec> iovs() const { return iovs_; }
  bool untouched() const {
    return std::ranges::all_of(iovs_, [](const iovec& iov) {
      const auto* bytes = static_cast<const char*>(iov.iov_base);
      return bytes[0] == kFill && std::memcmp(bytes, bytes + 1, iov.iov_len - 1) == 0;
    });
  }

 private:
  static constexpr char kFill = 1;

  std::array<std::unique_ptr<std::byte[]>, 2> parts_;
  std::array<iovec, 2> iovs_{};
};

// The real transport and message layer. An operation's memory is freed when it completes.
class LiveEndpoint final : link::Router, message::CompletionSink {
 public:
  enum Key : std::uint8_t { kWritable, kReadOnly, kRemovable, kKeys };
  static constexpr std::size_t kRegionBytes = 20'000;

  struct Posted {
    SplitBuffer buffer;
    std::size_t bytes = 0;
    bool receive = false;
    bool multi_receive = false;
  };

  LiveEndpoint(const Address& own, const transport::Config& transport_config, const message::Config& config)
      : directory(own),
        messenger(config, *this, regions_, *this),
        transport(transport_config, directory, messenger, own.incarnation) {
    for (const Key key : {kWritable, kReadOnly, kRemovable}) {
      regions_.add({.key = key,
                    .iovs = memory_[key].emplace(kRegionBytes).iovs(),
                    .remote_read = true,
                    .remote_write = key != kReadOnly});
    }
  }

  Posted& prepare(std::size_t bytes) { return posted_.emplace_back(Posted{SplitBuffer(bytes), bytes}); }
  void withdraw(const Posted& posted) { posted_.erase(find(&posted)); }
  void cancel_oldest() {
    if (!posted_.empty()) messenger.cancel(&posted_.front());
  }

  void remove_region() {
    regions_.remove(kRemovable);
    memory_[kRemovable].reset();
  }

  void give_up_on(link::PeerId peer) {
    transport.abandon(peer);
    messenger.on_peer_failed(peer, link::PeerFailure::kTimedOut);
  }

  void forget(link::PeerId peer) {
    give_up_on(peer);
    if (!messenger.forget(peer)) return;
    transport.forget(peer);
    directory.release(peer);
  }

  // Whatever its peers have said, it can be rid of them and have all its memory back.
  void check_ending() {
    for (link::PeerId peer = 1; peer < directory.size(); ++peer) give_up_on(peer);
    while (!posted_.empty()) {
      require(posted_.front().receive && messenger.cancel(&posted_.front()), "no operation is stuck");
    }
    require(transport.drained() && transport.active_peers() == 0, "nothing is kept for a failed peer");
    require(memory_[kReadOnly]->untouched(), "a read-only region stays as it was");
  }

 private:
  std::list<Posted>::iterator find(const void* context) {
    const auto found = std::ranges::find(posted_, context, [](const Posted& posted) { return &posted; });
    require(found != posted_.end(), "an operation completes once");
    return found;
  }

  link::Carrier& carrier_for(link::PeerId /*peer*/) override { return transport; }

  void on_completion(const message::Completion& completion) override {
    if (completion.ticket.context == nullptr) return;
    const auto posted = find(completion.ticket.context);
    require(completion.bytes <= posted->bytes, "no more is reported than fits");
    if (!posted->multi_receive || completion.buffer_released) posted_.erase(posted);
  }

  std::list<Posted> posted_;
  std::array<std::optional<SplitBuffer>, kKeys> memory_;
  message::RegionTable regions_;

 public:
  link::PeerDirectory directory;
  message::Messenger messenger;
  transport::Transport transport;
};

}  // namespace spindrift::fuzz
