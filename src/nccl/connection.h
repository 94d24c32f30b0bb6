#pragma once

#include <array>
#include <memory>
#include <optional>
#include <span>

#include "nccl/operation.h"

namespace spindrift::nccl {

class Endpoint;

// One buffer of a send or a receive.
struct Part {
  ByteSpan bytes;
  std::int32_t tag = 0;
  const Registration* registration = nullptr;  // may be null

  std::uint32_t ordinal = 0;
  bool unmatched = false;    // RDMA: it waits for its offer, or for its message
  std::uint8_t stripes = 0;  // RDMA: those that have landed
  RegisteredBuffer staging;  // RDMA: where they land, unless in `bytes`
  int moved_bytes = 0;
};

// What NCCL tests.
struct Request : ListHook<> {
  explicit Request(Connection& owner) : connection(owner) {}

  std::span<Part> parts() { return {all_parts.data(), part_count}; }

  Connection& connection;
  int pending = 0;         // completions and arrivals that it waits for
  bool polled = false;     // NCCL has said that it polls the buffer
  bool early = false;      // NCCL may be told that it is done, though its data has yet to come
  bool reported = false;   // it has been told so
  std::uint8_t group = 0;  // RDMA: which of the receiver's slots it has
  std::size_t part_count = 0;
  std::array<Part, kMaxGroup> all_parts;
};

// One end of a one-way connection. This class keeps its requests and operations, watches the peer, and
// aborts. The protocols derive from it. Everything is called under the endpoint's lock.
class Connection : public ListHook<InBacklog> {
 public:
  struct Identity {
    ConnectionId id;
    std::uint64_t token;
    bool sends;
  };

  Connection(Endpoint& endpoint, const Identity& identity);
  virtual ~Connection() = default;

  Endpoint& endpoint() const { return endpoint_; }
  ConnectionId id() const { return identity_.id; }
  std::uint64_t token() const { return identity_.token; }
  // Keeps the endpoint open while NCCL has the connection.
  std::shared_ptr<Endpoint>& hold() { return hold_; }

  // Set-up: a sender greets, the receiver that this creates welcomes it.
  void greet(const RailAddress& listener);
  void welcome(const ConnectionNotice& hello);
  bool is_ready() const { return met_ && notices_under_way_ == 0; }
  bool has_failed() const { return failure_.has_value(); }
  void throw_if_failed() const;

  // Null when too many requests are open.
  Request* post(std::span<const Part> parts, bool sending, bool polled);
  // Ends the request if it is done.
  bool test(Request& request, int* moved_bytes);

  // Aborts, if a request has yet to finish with this memory.
  void forget(const Registration& registration);
  void close();

  // From the endpoint.
  bool is_addressee(const ConnectionNotice& notice) const;
  void on_notice(const ConnectionNotice& notice, std::size_t rail);
  void on_completion(Operation& operation, std::size_t bytes);
  void on_error(Operation& operation, int code, const std::string& text);
  virtual void on_offers(ByteView /*offers*/) {}
  virtual void on_eager(MessageId /*message*/, ByteView /*payload*/) {}
  virtual void on_stripe(Stripe /*stripe*/) {}
  void retry_backlog();
  void watch_peer(Nanos elapsed_ns);
  void fail(const PluginError& failure);
  // Lets go of all operations, which complete without it. No buffer is written after this.
  void detach();

 protected:
  virtual void start(Request& request) = 0;
  virtual void on_received(Operation& /*operation*/, std::size_t /*bytes*/) {}
  // Whether the peer has been told to write into the application's memory.
  virtual bool exposes_memory() { return false; }

  void submit(Work work);
  // One of the things that the request waits for has happened.
  void advance(Request& request);
  void fail_as_too_long(std::size_t message_bytes, std::size_t buffer_bytes);
  RegisteredBuffer source_of(const Part& part) const;
  // The part's own bytes, or else a buffer from the pool, which sets `staged`.
  RegisteredBuffer destination_of(const Request& request, const Part& part, bool& staged);
  virtual void on_end(Request& /*request*/) {}

  std::size_t rails() const { return rails_; }
  std::size_t lanes() const { return lanes_; }
  ConnectionId peer_id() const { return peer_id_; }
  std::int64_t peer_eager_bytes() const { return peer_eager_bytes_; }
  IntrusiveList<Request>& requests() { return requests_; }

 private:
  void meet(const ConnectionNotice& notice);
  void notify(ConnectionNotice::Type type, std::size_t rail);
  void on_probe_answered();
  void end(Request& request);
  void abort();

  Endpoint& endpoint_;
  Identity identity_;
  std::shared_ptr<Endpoint> hold_;

  bool met_ = false;
  ConnectionId peer_id_ = kNoConnection;
  std::int64_t peer_eager_bytes_ = -1;
  std::size_t rails_ = 1;  // that both ends have
  std::size_t lanes_ = 0;  // likewise
  std::array<fi_addr_t, kMaxRails + kMaxLanes> peers_{};
  int notices_under_way_ = 0;

  IntrusiveList<Request> requests_;  // oldest first
  int open_requests_ = 0;
  int unfinished_requests_ = 0;
  IntrusiveList<Operation> operations_;
  IntrusiveList<Operation, InBacklog> backlog_;  // not posted yet, in order

  bool heard_ = false;    // since the last look at the peer
  Nanos silence_ns_ = 0;  // spent waiting, since it was heard
  bool probing_ = false;
  std::size_t probed_rail_ = 0;
  std::optional<std::string> gone_;  // why the peer will do no more
  std::optional<PluginError> failure_;
  bool aborted_ = false;
};

std::unique_ptr<Connection> make_sendrecv_connection(Endpoint& endpoint,
                                                     const Connection::Identity& identity);
std::unique_ptr<Connection> make_rdma_connection(Endpoint& endpoint, const Connection::Identity& identity);

}  // namespace spindrift::nccl
