#pragma once

#include <sys/socket.h>

#include <utility>

#include "base/fork_guard.h"
#include "shm/context.h"
#include "shm/layout.h"
#include "shm/segment.h"

namespace spindrift::shm {

// One end of one direction: the segment, and the socket that carries doorbells and tells of a hang-up.
//
// No wake-up is lost because both ends store, fence and then load: a sleeper stores its wish and looks for
// work; the other stores the work and looks for the wish.
class Channel {
 public:
  enum class Role : std::uint8_t { kWriter, kReader };

  Channel(Role role, PrivateDescriptor socket, Segment segment)
      : socket_(std::move(socket)),
        segment_(std::move(segment)),
        own_(role == Role::kWriter ? segment_.control().writer : segment_.control().reader),
        other_(role == Role::kWriter ? segment_.control().reader : segment_.control().writer) {}
  Channel(Channel&&) = default;
  ~Channel() { close(Life::kClosed); }

  const Segment& segment() const { return segment_; }
  PrivateDescriptor& socket() { return socket_; }

  Life peer_life() const { return other_.life.load(std::memory_order_acquire); }

  // The reader's promise to deliver what is written.
  void accept(Counters& counters) {
    own_.accepted.store(1, std::memory_order_release);
    wake_peer(counters);
  }
  bool peer_accepted() const { return other_.accepted.load(std::memory_order_acquire) != 0; }

  // For a writer, after a hang-up: the reader took nothing, and did not say that it is gone.
  bool was_declined() const {
    return !peer_accepted() && (peer_life() == Life::kOpen || peer_life() == Life::kDeclined);
  }

  // Only the first call counts. It withdraws every offer.
  void close(Life farewell) {
    if (!segment_.mapped() || std::exchange(closed_, true)) return;
    own_.life.store(farewell, std::memory_order_release);
    full_fence();
  }

  void want_doorbell(bool wanted) { own_.wants_doorbell.store(wanted ? 1 : 0, std::memory_order_relaxed); }

  // After storing something that the peer may be waiting for.
  void wake_peer(Counters& counters) {
    full_fence();
    if (other_.wants_doorbell.load(std::memory_order_relaxed) == 0) return;
    if (other_.wants_doorbell.exchange(0) == 0) return;
    ++counters.doorbells_rung;
    // A full socket is readable already, and a broken one reports a hang-up.
    ::send(socket_.get(), "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
  }

  void answer_doorbell() { recv(socket_.get(), nullptr, 0, MSG_DONTWAIT); }

 private:
  PrivateDescriptor socket_;
  Segment segment_;
  Party& own_;
  Party& other_;
  bool closed_ = false;
};

}  // namespace spindrift::shm
