#pragma once

#include <list>
#include <memory>

#include "message/completion.h"
#include "message/iov_copy.h"
#include "message/statistics.h"
#include "runtime/engine.h"
#include "runtime/port.h"
#include "runtime/sockets.h"
#include "transport/datagram_codec.h"

namespace spindrift::runtime {

// An unreliable endpoint: each message is one packet, on kernel sockets. Those that find no receive wait in
// the socket for as long as it has room, so it keeps nothing for any sender.
class DatagramPort final : public Port, EngineTask {
 public:
  // Zero when datagrams cannot be sent on these.
  static std::size_t max_message_bytes(const Settings& settings,
                                       const std::vector<io::Interface>& interfaces);

  // As Endpoint::open().
  static Result<std::unique_ptr<DatagramPort>> open(Engine& engine, const Settings& settings,
                                                    const std::vector<io::Interface>& interfaces,
                                                    message::CompletionSink& completions);
  ~DatagramPort() override;

  const Address& address() const override { return own_; }
  const Address& peer_address(link::PeerId /*peer*/) const override { return latest_peer_; }
  void poll(bool caller_has_work) override;

  // Zero, and it is complete; or an errno: EAGAIN, EMSGSIZE, or the kernel's reason.
  int send(const Address& peer, const message::SendRequest& request);
  void receive(const message::ReceiveRequest& request);
  void cancel(void* context);
  std::size_t posted_receives() const { return posted_.size(); }

 private:
  struct Posted {
    message::Ticket ticket;
    message::IovCopy buffer;
  };

  DatagramPort(Engine& engine, const Settings& settings, Sockets sockets, const Address& own,
               std::uint64_t pairing, message::CompletionSink& completions);

  Nanos serve(std::vector<pollfd>& waits) override;
  void exchange();
  void deliver(const transport::DatagramCodec::Message& message);
  void write_counters() const;

  Engine& engine_;
  Settings settings_;
  Sockets sockets_;
  transport::Config routing_;
  Address own_;
  transport::DatagramCodec codec_;
  message::CompletionSink& completions_;
  std::list<Posted> posted_;
  Address latest_peer_;  // of a sender, only its incarnation is known
  Burst burst_;
  message::Statistics statistics_;
  std::string interface_name_;
  Nanos opened_at_ = 0;
  bool attached_ = false;
};

}  // namespace spindrift::runtime
