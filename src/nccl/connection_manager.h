#pragma once

#include <tsl/robin_map.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "nccl/connection.h"

namespace spindrift::nccl {

// An endpoint's connections and listeners, and the notices that set them up. Called under the endpoint's
// lock.
class ConnectionManager {
 public:
  explicit ConnectionManager(Endpoint& endpoint) : endpoint_(endpoint) {}

  Handle listen();
  // Null until a sender has been welcomed.
  Connection* accept(std::uint64_t token);
  void stop_listening(std::uint64_t token);
  // The connection is ready when the listener has answered.
  Connection& dial(const Handle& handle);
  void close(Connection& connection);

  // Null when there is none.
  Connection* find(ConnectionId id) const;
  bool has_listeners() const { return !listeners_.empty(); }

  template <typename Visit>
  void for_each(Visit visit) {
    for (const auto& [id, connection] : connections_) visit(*connection);
  }

  void on_notice(ByteView bytes, std::size_t rail);
  // Adds the endpoint's own details to the notice.
  Work write_notice(ConnectionNotice notice, std::size_t rail);
  // Is tried once: a peer that misses it asks again, or times out.
  void say_gone(ConnectionNotice notice, std::size_t rail, fi_addr_t peer);

 private:
  Connection& add(std::uint64_t token, bool sends, Protocol protocol);

  Endpoint& endpoint_;
  tsl::robin_map<ConnectionId, std::unique_ptr<Connection>> connections_;
  tsl::robin_map<std::uint64_t, std::vector<Connection*>> listeners_;  // by token: those not yet accepted
  ConnectionId next_id_ = kFirstConnectionId;
};

}  // namespace spindrift::nccl
