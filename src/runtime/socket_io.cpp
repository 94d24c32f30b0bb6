#include "runtime/socket_io.h"

#include <fmt/format.h>

#include "io/clock.h"
#include "runtime/huge_page_memory.h"
#include "runtime/log.h"

namespace spindrift::runtime {

void SocketIo::configure(transport::Config& config) const {
  const io::UdpReceiver& receiver = *sockets_.receiver;
  config.receive_buffer_bytes = receiver.capacity_bytes();
  config.direct_buffer_bytes = receiver.sockets() > 1 ? receiver.socket_capacity_bytes() : 0;
  if (sockets_.sender.splices()) config.send_pages = fresh_pages();
}

bool SocketIo::resume() {
  if (sockets_.sender.blocked()) [[unlikely]] {
    sockets_.sender.retry(io::now());
  }
  return !sockets_.sender.blocked();
}

bool SocketIo::send(const Burst& burst, Nanos now) {
  if (burst.wants_errors()) [[unlikely]] {
    sockets_.receiver->send(burst);
  } else if (const int error = sockets_.sender.send(burst, now); error != 0) {
    report_failed_send(burst, error);
  }
  return !sockets_.sender.blocked();
}

// Among several rails, one that leads nowhere is no cause for alarm.
void SocketIo::report_failed_send(const Burst& burst, int error) {
  if (std::exchange(reported_error_, error) == error) return;
  (sockets_.rails.size() == 1 ? warn : inform)(fmt::format(
      "cannot send from {} to {}: {}; still trying (FI_SPINDRIFT_IFACE chooses the interface)",
      to_string(sockets_.locators[burst.rail()]), to_string(burst.destination()), io::describe_errno(error)));
}

void SocketIo::add_waits(std::vector<pollfd>& waits) const {
  sockets_.receiver->add_waits(waits);
  sockets_.sender.add_waits(waits);
}

}  // namespace spindrift::runtime
