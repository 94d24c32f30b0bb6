// The SENDRECV protocol: each of NCCL's messages is one tagged message, and the provider matches them in
// order.

#include "nccl/connection.h"
#include "nccl/endpoint.h"
#include "nccl/staging.h"

namespace spindrift::nccl {
namespace {

// Order holds only within a rail, so a connection keeps to one. The receiver's id spreads them.
std::uint8_t rail_for(ConnectionId receiver, std::size_t rails) {
  return static_cast<std::uint8_t>(receiver % rails);
}

class TaggedSender final : public Connection {
 public:
  using Connection::Connection;

 private:
  void start(Request& request) override {
    Part& part = request.parts().front();
    part.moved_bytes = static_cast<int>(part.bytes.size());
    submit({.verb = Work::Verb::kTaggedSend,
            .rail = rail_for(peer_id(), rails()),
            .buffer = source_of(part),
            .borrowed = true,
            .tag = data_tag(peer_id(), part.tag),
            .request = &request});
  }
};

class TaggedReceiver final : public Connection {
 public:
  using Connection::Connection;

 private:
  void start(Request& request) override {
    std::uint8_t index = 0;
    for (const Part& part : request.parts()) {
      bool staged = false;
      const RegisteredBuffer destination = destination_of(request, part, staged);
      submit({.verb = Work::Verb::kTaggedReceive,
              .rail = rail_for(id(), rails()),
              .buffer = destination,
              .borrowed = !staged,
              .tag = data_tag(id(), part.tag),
              .request = &request,
              .part = index++});
    }
  }

  void on_received(Operation& operation, std::size_t bytes) override {
    Part& part = operation.request->parts()[operation.part];
    part.moved_bytes = static_cast<int>(bytes);
    if (!operation.borrowed) copy_flags_last(part.bytes.data(), operation.buffer.bytes.first(bytes));
  }
};

}  // namespace

std::unique_ptr<Connection> make_sendrecv_connection(Endpoint& endpoint,
                                                     const Connection::Identity& identity) {
  if (identity.sends) return std::make_unique<TaggedSender>(endpoint, identity);
  return std::make_unique<TaggedReceiver>(endpoint, identity);
}

}  // namespace spindrift::nccl
