#include "runtime/datagram_port.h"

#include <mutex>

#include "io/clock.h"
#include "runtime/identity.h"
#include "runtime/log.h"
#include "runtime/stats_file.h"
#include "transport/route.h"

namespace spindrift::runtime {
namespace {

constexpr link::PeerId kLatestPeer = link::kSelf + 1;
constexpr int kMaxDatagramsPerTurn = 32;

// Of the narrowest, since nothing searches for the size that gets through.
std::size_t datagram_packet_bytes(const std::vector<io::Interface>& interfaces) {
  const io::Interface& narrowest = *std::ranges::min_element(interfaces, {}, &io::Interface::mtu);
  const std::size_t header_bytes = ip_and_udp_bytes(narrowest.locator);
  const bool usable =
      narrowest.locator.type != Locator::Type::kMac && narrowest.mtu >= wire::kMinPacketBytes + header_bytes;
  return usable ? std::min(narrowest.mtu - header_bytes, wire::kMaxPacketBytes) : 0;
}

// One path keeps a peer's datagrams in order, as a rule. And they are read one by one, as receives take them.
Settings for_datagrams(Settings settings) {
  settings.paths = 1;
  settings.xdp = settings.offload = settings.spill_sockets = false;
  return settings;
}

}  // namespace

std::size_t DatagramPort::max_message_bytes(const Settings& settings,
                                            const std::vector<io::Interface>& interfaces) {
  const std::size_t packet_bytes = datagram_packet_bytes(interfaces);
  return packet_bytes == 0 ? 0
                           : transport::DatagramCodec::room_bytes(packet_bytes, settings.keyring != nullptr);
}

Result<std::unique_ptr<DatagramPort>> DatagramPort::open(Engine& engine, const Settings& settings,
                                                         const std::vector<io::Interface>& interfaces,
                                                         message::CompletionSink& completions) {
  const auto packet_bytes = static_cast<std::uint16_t>(datagram_packet_bytes(interfaces));
  if (packet_bytes == 0)
    return fail(io::names_of(interfaces) + " has no IP address or too small an MTU for datagrams");
  auto sockets = Sockets::open(for_datagrams(settings), interfaces, std::pmr::new_delete_resource(), &engine);
  if (!sockets) return tl::unexpected(sockets.error());
  sockets->max_packet_bytes = packet_bytes;
  Result<Address> own = sockets->new_address(settings);
  const Result<std::uint64_t> pairing = random_word();
  if (!own || !pairing) return tl::unexpected(own ? pairing.error() : own.error());
  own->takes_datagrams = true;

  std::unique_ptr<DatagramPort> port(
      new DatagramPort(engine, settings, std::move(*sockets), *own, *pairing, completions));
  port->interface_name_ = io::names_of(interfaces);
  const std::lock_guard lock(engine);
  if (const Result<> attached = engine.attach(*port); !attached) return tl::unexpected(attached.error());
  port->attached_ = true;
  return port;
}

DatagramPort::DatagramPort(Engine& engine, const Settings& settings, Sockets sockets, const Address& own,
                           std::uint64_t pairing, message::CompletionSink& completions)
    : engine_(engine),
      settings_(settings),
      sockets_(std::move(sockets)),
      routing_{.rails = sockets_.rails},
      own_(own),
      codec_(own, pairing, settings.keyring.get()),
      completions_(completions),
      opened_at_(io::now()) {}

DatagramPort::~DatagramPort() {
  if (!attached_ || engine_.inherited()) return;
  const std::lock_guard lock(engine_);
  engine_.detach(*this);
  try {
    if (!settings_.stats_dir.empty()) write_counters();
  } catch (const std::exception& error) {
    warn(error.what());
  }
}

int DatagramPort::send(const Address& peer, const message::SendRequest& request) {
  const link::Payload payload(request.iovs);
  const std::size_t packet_bytes = std::min(own_.max_packet_bytes, peer.max_packet_bytes);
  if (payload.size() > transport::DatagramCodec::room_bytes(packet_bytes, settings_.keyring != nullptr))
    return EMSGSIZE;
  io::UdpSender& sender = sockets_.sender;
  if (sender.blocked()) sender.retry(io::now());
  if (sender.blocked()) return EAGAIN;

  const transport::Route route = transport::plan_route(routing_, own_, peer, 0);
  burst_.reset(route.destination, 0, route.local);
  codec_.write(peer, payload, request.remote_data, burst_);
  if (const int error = sender.send(burst_, io::now()); error != 0) return error;
  if (sender.blocked()) note_work();
  ++statistics_.messages_sent;
  statistics_.message_bytes_sent += payload.size();
  completions_.on_completion({.ticket = request.ticket, .bytes = payload.size()});
  return 0;
}

void DatagramPort::receive(const message::ReceiveRequest& request) {
  Posted& posted = posted_.emplace_back();
  posted.ticket = request.ticket;
  posted.buffer.assign(request.iovs);
  note_work();
}

void DatagramPort::cancel(void* context) {
  const auto named =
      std::ranges::find(posted_, context, [](const Posted& posted) { return posted.ticket.context; });
  if (named == posted_.end()) return;
  completions_.on_completion({.ticket = named->ticket,
                              .operation = message::Operation::kReceive,
                              .status = message::Status::kCancelled,
                              .buffer = named->buffer.start()});
  posted_.erase(named);
}

void DatagramPort::poll(bool /*caller_has_work*/) {
  engine_.sleepers().note_poll();
  exchange();
  note_poll(io::now());
}

Nanos DatagramPort::serve(std::vector<pollfd>& waits) {
  exchange();
  if (!posted_.empty()) sockets_.receiver->add_waits(waits);
  sockets_.sender.add_waits(waits);
  return sockets_.sender.blocked() ? io::now() + poll_policy::kBlockedSendIntervalNs : kNever;
}

void DatagramPort::exchange() {
  if (sockets_.sender.blocked()) sockets_.sender.retry(io::now());
  for (int reads = 0; reads < kMaxDatagramsPerTurn && !posted_.empty(); ++reads) {
    const io::UdpReceiver::Batch batch = sockets_.receiver->receive_one();
    if (batch.datagrams.empty()) return;
    if (const auto message = codec_.read(batch.datagrams.front().bytes)) deliver(*message);
  }
}

void DatagramPort::deliver(const transport::DatagramCodec::Message& message) {
  const Posted& posted = posted_.front();
  const std::size_t bytes = std::min<std::size_t>(message.payload.size(), posted.buffer.size());
  const bool fits = bytes == message.payload.size();
  posted.buffer.payload().slice(0, bytes).copy_from(message.payload.data());
  ++statistics_.messages_received;
  statistics_.message_bytes_received += bytes;
  if (!fits) ++statistics_.truncated_receives;
  latest_peer_.incarnation = message.source;
  completions_.on_completion({.ticket = posted.ticket,
                              .operation = message::Operation::kReceive,
                              .status = fits ? message::Status::kOk : message::Status::kTruncated,
                              .peer = kLatestPeer,
                              .buffer = posted.buffer.start(),
                              .bytes = bytes,
                              .overflow_bytes = message.payload.size() - bytes,
                              .remote_data = message.remote_data});
  posted_.pop_front();
}

void DatagramPort::write_counters() const {
  StatsFile stats;
  stats.text("interface", interface_name_);
  stats.text("address", to_string(own_.locators[0]));
  stats.count("age_us", (io::now() - opened_at_) / kMicrosecond);
  stats.begin_section("transport");
  codec_.counters().report(stats);
  stats.begin_section("udp");
  sockets_.sender.report(stats);
  sockets_.receiver->report(stats);
  stats.begin_section("messages");
  statistics_.report(stats);
  if (const Result<> written = stats.write_to(settings_.stats_dir); !written) warn(written.error().message);
}

}  // namespace spindrift::runtime
