#include "runtime/ring_io.h"

#include <algorithm>
#include <utility>

namespace spindrift::runtime {

void RingIo::configure(transport::Config& config) const {
  kernel_.configure(config);
  // A ring takes packets one by one anyway, so each may as well have a path of its own.
  config.max_burst_bytes = 0;
  config.send_pages = nullptr;
  const io::Bypass::Traits& traits = rings_.traits();
  if (traits.hears_everything || traits.capacity_bytes < config.receive_buffer_bytes)
    config.receive_buffer_bytes = traits.capacity_bytes;
}

PacketIo::Batch RingIo::receive() {
  if (std::exchange(socket_is_next_, false)) return read_socket();
  const io::Bypass::Batch& batch = last_of_rings_ = rings_.receive();
  socket_is_next_ = poll_policy::socket_is_due(batch.read_at - socket_heard_at_,
                                               batch.read_at - socket_read_at_, !batch.datagrams.empty());
  if (!socket_is_next_) read_up_to_ = batch.read_up_to;
  return {.datagrams = batch.datagrams,
          .read_at = batch.read_at,
          .read_up_to = read_up_to_,
          .backlogged = socket_is_next_ || batch.read_up_to < batch.read_at};
}

PacketIo::Batch RingIo::read_socket() {
  Batch batch = kernel_.receive();
  socket_read_at_ = batch.read_at;
  if (!batch.datagrams.empty()) socket_heard_at_ = batch.read_at;
  batch.read_up_to = read_up_to_ = std::min(batch.read_up_to, last_of_rings_.read_up_to);
  batch.backlogged = read_up_to_ < last_of_rings_.read_at;
  return batch;
}

bool RingIo::send(const Burst& burst, Nanos now) {
  if (burst.wants_errors())
    return burst.destination().type == Locator::Type::kMac || kernel_.send(burst, now);
  return rings_.send(burst, now) || send_through_kernel(burst, now);
}

// There may be more paths than sockets, and the only MAC address that the kernel can reach is this host's.
bool RingIo::send_through_kernel(const Burst& burst, Nanos now) {
  detour_.reset(kernel_locator(burst.destination()), static_cast<std::uint8_t>(burst.path() % socket_paths_),
                burst.rail());
  for (std::size_t packet = 0; packet < burst.packets(); ++packet) detour_.add_packet_of(burst, packet);
  return kernel_.send(detour_, now);
}

Nanos RingIo::flush(Nanos now) {
  return rings_.flush() ? kernel_.flush(now) : now + poll_policy::kBusyDeviceIntervalNs;
}

void RingIo::add_waits(std::vector<pollfd>& waits) const {
  kernel_.add_waits(waits);
  rings_.add_waits(waits);
}

}  // namespace spindrift::runtime
