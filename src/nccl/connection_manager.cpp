#include "nccl/connection_manager.h"

#include <sys/random.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "nccl/endpoint.h"

namespace spindrift::nccl {

Handle ConnectionManager::listen() {
  const Setup& setup = endpoint_.domain().setup();
  Handle handle{.version = kWireVersion,
                .protocol = static_cast<std::uint32_t>(setup.protocol),
                .provider = setup.provider_hash,
                .address = endpoint_.rail(0).address()};
  if (getrandom(&handle.token, sizeof handle.token, 0) < 0) check_call(-errno, "getrandom");
  listeners_.try_emplace(handle.token);
  return handle;
}

Connection* ConnectionManager::accept(std::uint64_t token) {
  std::vector<Connection*>& callers = listeners_[token];
  if (callers.empty()) return nullptr;
  Connection* first = callers.front();
  if (!first->is_ready()) {
    first->throw_if_failed();
    return nullptr;
  }
  callers.erase(callers.begin());
  return first;
}

void ConnectionManager::stop_listening(std::uint64_t token) {
  for (Connection* caller : listeners_[token]) close(*caller);
  listeners_.erase(token);
}

Connection& ConnectionManager::dial(const Handle& handle) {
  const Setup& setup = endpoint_.domain().setup();
  const Protocol protocol =
      handle.protocol == static_cast<std::uint32_t>(Protocol::kRdma) ? Protocol::kRdma : Protocol::kSendRecv;
  if (protocol != setup.protocol && !setup.follows_listener) {
    throw PluginError(
        abi::Status::kInvalidUsage,
        "this rank's protocol is {}, and the peer's is not: set OFI_NCCL_PROTOCOL alike on all hosts",
        name_of(setup.protocol));
  }
  if (handle.provider != setup.provider_hash) {
    throw PluginError(abi::Status::kInvalidUsage,
                      "this rank's provider is {}, and the peer has another, or another address family: set "
                      "FI_PROVIDER and FI_PROVIDER_PATH alike on all hosts",
                      setup.provider);
  }
  endpoint_.rail(0).find_peer(handle.address);  // which may throw
  endpoint_.open_inboxes(protocol);
  Connection& connection = add(handle.token, true, protocol);
  connection.greet(handle.address);
  return connection;
}

Connection& ConnectionManager::add(std::uint64_t token, bool sends, Protocol protocol) {
  if (connections_.size() > kConnectionIdMask)
    throw PluginError(abi::Status::kSystemError, "too many connections");
  while (connections_.contains(next_id_)) next_id_ = (next_id_ + 1) & kConnectionIdMask;
  const Connection::Identity identity{std::exchange(next_id_, (next_id_ + 1) & kConnectionIdMask), token,
                                      sends};
  const auto make = protocol == Protocol::kRdma ? make_rdma_connection : make_sendrecv_connection;
  return *connections_.emplace(identity.id, make(endpoint_, identity)).first->second;
}

void ConnectionManager::close(Connection& connection) {
  connection.close();
  connections_.erase(connection.id());
}

Connection* ConnectionManager::find(ConnectionId id) const {
  const auto found = connections_.find(id);
  return found != connections_.end() ? found->second.get() : nullptr;
}

void ConnectionManager::on_notice(ByteView bytes, std::size_t rail) {
  ConnectionNotice notice{};
  std::memcpy(&notice, bytes.data(), std::min(bytes.size(), sizeof notice));
  if (notice.rails <= rail || notice.rails > kMaxRails || notice.lanes > kMaxLanes ||
      bytes.size() != ConnectionNotice::bytes_for(notice.rails + notice.lanes))
    return;

  if (notice.type == ConnectionNotice::Type::kHello) {
    if (listeners_.contains(notice.token)) {
      Connection& caller = add(notice.token, false, endpoint_.domain().setup().protocol);
      return listeners_[notice.token].emplace_back(&caller)->welcome(notice);
    }
  } else if (Connection* connection = find(notice.to);
             connection != nullptr && connection->is_addressee(notice)) {
    return connection->on_notice(notice, rail);
  }
  // A knock from one that has yet to be welcomed names no connection.
  if (notice.type == ConnectionNotice::Type::kHello || notice.type == ConnectionNotice::Type::kPing ||
      (notice.type == ConnectionNotice::Type::kKnock && notice.to != kNoConnection)) {
    say_gone({.token = notice.token, .to = notice.from, .from = notice.to}, rail,
             endpoint_.rail(rail).find_peer(notice.addresses[rail]));
  }
}

Work ConnectionManager::write_notice(ConnectionNotice notice, std::size_t rail) {
  notice.eager_bytes = static_cast<std::int32_t>(endpoint_.settings().eager_bytes);
  notice.rails = static_cast<std::uint8_t>(endpoint_.rail_count());
  if (notice.type == ConnectionNotice::Type::kHello || notice.type == ConnectionNotice::Type::kWelcome)
    notice.lanes = static_cast<std::uint8_t>(endpoint_.lane_count());
  const std::size_t addresses = notice.rails + notice.lanes;
  for (std::size_t index = 0; index < addresses; ++index)
    notice.addresses[index] = endpoint_.rail(index).address();
  const RegisteredBuffer buffer = endpoint_.buffers().acquire(ConnectionNotice::bytes_for(addresses));
  std::memcpy(buffer.bytes.data(), &notice, buffer.bytes.size());
  return {.verb = Work::Verb::kTaggedSend,
          .rail = static_cast<std::uint8_t>(rail),
          .buffer = buffer,
          .tag = kNoticeTag};
}

void ConnectionManager::say_gone(ConnectionNotice notice, std::size_t rail, fi_addr_t peer) {
  notice.type = ConnectionNotice::Type::kGone;
  Operation& operation = endpoint_.create_operation(write_notice(notice, rail));
  operation.peer = peer;
  if (endpoint_.rail(rail).post(operation) != 0) endpoint_.destroy_operation(operation);
}

}  // namespace spindrift::nccl
