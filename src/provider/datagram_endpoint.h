#pragma once

#include "provider/basic_endpoint.h"
#include "runtime/datagram_port.h"

namespace spindrift::provider {

// FI_EP_DGRAM.
class DatagramEndpoint final : public BasicEndpoint {
 public:
  DatagramEndpoint(Domain& owner, const Hints& hints, std::vector<io::Interface> interfaces, void* context);
  ~DatagramEndpoint() { close(); }

  ssize_t send(message::SendRequest& request, const Transfer& transfer);
  ssize_t receive(message::ReceiveRequest& request, const Transfer& transfer);

 private:
  Result<std::unique_ptr<runtime::Port>> open_port() override;
  Limits limits() const override;
  void start(runtime::Port& port) override { port_ = static_cast<runtime::DatagramPort*>(&port); }
  void stop() override { port_ = nullptr; }
  void cancel_receive(void* context) override { port_->cancel(context); }

  int check_buffers(std::span<const iovec> iovs, const Transfer& transfer) const;

  runtime::DatagramPort* port_ = nullptr;  // while it is enabled
};

}  // namespace spindrift::provider
