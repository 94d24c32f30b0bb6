#pragma once

#include <array>
#include <cstdint>

#include "base/pool.h"
#include "message/iov_copy.h"
#include "message/posted_queue.h"
#include "message/requests.h"
#include "message/shared_state.h"
#include "wire/record_envelope.h"

namespace spindrift::message {

// A posted buffer. It lives until it takes no more messages and those that it took are complete.
struct Receive : PostedEntry {
  Ticket ticket;
  bool tagged = false;
  bool multi = false;
  bool accepting = true;
  Status ending = Status::kOk;  // why it stopped accepting
  std::uint32_t open_messages = 0;
  std::uint64_t used_bytes = 0;
  std::uint64_t min_free_bytes = 0;
  IovCopy buffer;
  staging::Stage* stage = nullptr;
};

// The part of a receive's buffer that one message fills. A discarded message has no receive.
struct Placement {
  Receive* receive = nullptr;
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;

  link::Payload destination() const {
    return receive == nullptr ? link::Payload() : receive->buffer.payload().slice(offset, bytes);
  }
  staging::Stage* stage() const { return receive == nullptr ? nullptr : receive->stage; }
};

Selector selector_of(const ReceiveRequest& request);

// A completion that describes the message.
Completion describe(const Ticket& ticket, link::PeerId sender, const wire::Envelope& envelope);

// The application's receives, from their posting to their last completion.
class ReceiveBuffers {
 public:
  explicit ReceiveBuffers(SharedState& shared) : shared_(shared), receives_(shared.config.memory) {}

  Receive& create(const ReceiveRequest& request);

  // Queues it for later messages, or ends it when it is directed at a dead peer.
  void post(Receive& receive);

  // Room in the oldest posted receive that takes the message. It has no receive when there is none.
  Placement match(link::PeerId sender, const wire::Envelope& envelope);

  // Room in this receive. A used multi-receive buffer that is too short gives none, and is released.
  Placement reserve(Receive& receive, std::uint64_t message_bytes);

  void complete(const Placement& placement, link::PeerId sender, const wire::Envelope& envelope,
                Status status);

  bool cancel(void* context);
  void fail_directed(link::PeerId id, Status failure);
  // Any receive that names no sender may be the one that a lost message was for. Those that wait now fail,
  // or else the next that has to.
  void fail_undirected();

  // What a receive or peek that finds no message ends with at once; kOk when one may still come.
  Status hopeless(link::PeerId source);

 private:
  void destroy(Receive& receive);
  void stop_accepting(Receive& receive);
  void retire(Receive& receive, Status ending);
  void end_without_message(Receive& receive);

  SharedState& shared_;
  bool loss_unreported_ = false;
  Pool<Receive> receives_;
  std::array<PostedQueue, 2> posted_;  // untagged, tagged
};

}  // namespace spindrift::message
