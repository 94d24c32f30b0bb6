#include "support/virtual_fabric.h"

#include <algorithm>

namespace spindrift::test {
namespace {

constexpr int kHops = 3;
constexpr std::size_t kFramingBytes = 42;  // Ethernet, IPv4 and UDP

}  // namespace

VirtualFabric::Host::Host(const Address& address, const Options& options, link::Sink& sink,
                          std::uint64_t seed)
    : directory(address),
      transport(options.transport, directory, sink, seed),
      uplink(options.edge),
      downlink(options.edge) {
  uplink.buffer_bytes = uplink.mark_above_bytes = SIZE_MAX;
  for (std::size_t rail = 1; rail < options.rails; ++rail)
    further_links.insert(further_links.end(), {uplink, downlink});
}

VirtualFabric::VirtualFabric(const Options& options)
    : options_(options),
      random_(options.seed),
      now_(options.start_at),
      spines_(2 * options.spines, options.spine) {
  if (options.zero_copy) options_.transport.send_pages = &pages_;
}

VirtualFabric::Host& VirtualFabric::add_host(link::Sink& sink) {
  inboxes_.emplace_back();
  hosts_.emplace_back();
  return restart_host(hosts_.size() - 1, sink);
}

VirtualFabric::Host& VirtualFabric::restart_host(std::size_t number, link::Sink& sink) {
  const Keyring* keyring = options_.transport.keyring;
  Address address{.incarnation = random_.next(),
                  .key_fingerprint = keyring != nullptr ? keyring->fingerprint() : std::uint16_t{0},
                  .max_packet_bytes = options_.packet_bytes,
                  .wants_checksums = options_.checksums};
  const std::size_t machine = number / options_.ranks_per_host;
  const std::size_t ip = (std::size_t{options_.site} << 8) + machine;
  address.host_hash = static_cast<std::uint32_t>(machine);
  for (std::uint8_t rail = 0; rail < options_.rails; ++rail) {
    address.locators.add({.type = Locator::Type::kIpv4,
                          .port = static_cast<std::uint16_t>(number),
                          .host = {static_cast<std::uint8_t>(ip >> 16), rail,
                                   static_cast<std::uint8_t>(ip >> 8), static_cast<std::uint8_t>(ip)}});
  }
  inboxes_[number].clear();
  hosts_[number] = std::make_unique<Host>(address, options_, sink, random_.next());
  return *hosts_[number];
}

link::PeerId VirtualFabric::peer(std::size_t from, std::size_t to) {
  return host(from).directory.intern(host(to).directory.address(link::kSelf));
}

void VirtualFabric::set_loss(double probability) {
  for (VirtualLink& link : spines_) link.loss = probability;
}

void VirtualFabric::flush(std::size_t number) {
  while (host(number).transport.poll_transmit(now_, burst_)) {
    // With equal times, the send buffer tries both its ways.
    if (burst_.is_shared())
      host(number).transport.note_layout_time(static_cast<Nanos>(burst_.bytes()), burst_);
    const std::size_t to = burst_.destination().port;
    const std::uint64_t flow = Random(options_.seed + (number << 40 | to << 20 | burst_.path())).next();
    for (std::size_t index = 0; index < burst_.packets(); ++index) {
      const link::Payload packet(burst_.pieces_of(index));
      // What a segmented send would do to a burst of unequal packets.
      const std::size_t bytes = std::min(burst_.segment_bytes(), packet.size());
      Flight flight{
          .bytes = std::vector<std::byte>(index + 1 < burst_.packets() ? burst_.segment_bytes() : bytes),
          .from = number,
          .to = to,
          .spine = flow % options_.spines,
          .rail = burst_.destination().host[1]};
      packet.slice(0, bytes).copy_to(flight.bytes.data());
      const bool too_large = bytes > host(to).directory.address(link::kSelf).max_packet_bytes;
      if (too_large || (faults_.drops && faults_.drops(number, flight.bytes))) continue;
      if (bytes > faults_.max_packet_bytes || (faults_.cut_rails >> flight.rail & 1) != 0) continue;
      if (faults_.corruption > 0 && random_.chance(faults_.corruption)) {
        flight.bytes[random_.next() % bytes] ^= std::byte{1} << random_.below(8);
      } else if (burst_.is_shared()) {
        flight.original = pages_.refer_to(&burst_.joined()[index * burst_.segment_bytes()]);
      }
      if (random_.chance(faults_.duplication)) forward(flight);
      forward(std::move(flight));
    }
  }
}

VirtualLink& VirtualFabric::next_link(const Flight& flight) {
  if (flight.hops == 1) return spine(flight.spine, flight.to > flight.from);
  const bool leaving = flight.hops == 0;
  Host& end = host(leaving ? flight.from : flight.to);
  if (flight.rail > 0) return end.further_links[2 * (flight.rail - 1) + (leaving ? 0 : 1)];
  return leaving ? end.uplink : end.downlink;
}

void VirtualFabric::forward(Flight flight) {
  if (flight.hops > 0 && flight.original) {
    const auto original = std::move(flight.original);
    if (std::memcmp(original.get(), flight.bytes.data(), flight.bytes.size()) != 0) ++overwritten_packets_;
  }
  VirtualLink& link = next_link(flight);
  const std::size_t bytes = flight.bytes.size() + kFramingBytes;
  const Nanos starts_at = std::max(now_, link.busy_until);
  const auto queue_bytes = static_cast<std::size_t>(static_cast<double>(starts_at - now_) * link.gbps / 8);
  if (random_.chance(link.loss) || flight.bytes.size() > link.max_packet_bytes) return;
  if (queue_bytes + bytes > link.buffer_bytes) {
    ++link.overflows;
    return;
  }
  link.peak_queue_bytes = std::max(link.peak_queue_bytes, queue_bytes);
  link.carried_bytes += bytes;
  link.busy_until = starts_at + static_cast<Nanos>(static_cast<double>(bytes) * 8 / link.gbps);
  flight.marked |= queue_bytes > link.mark_above_bytes;
  Nanos arrives_at = link.busy_until + link.delay_ns;
  if (++flight.hops == kHops && random_.chance(faults_.reordering)) {
    arrives_at += random_.below(static_cast<std::uint32_t>(faults_.reorder_ns));
  }
  if (flight.hops == kHops && options_.coalescing_ns > 0)
    arrives_at += options_.coalescing_ns - arrives_at % options_.coalescing_ns;
  flights_.emplace(arrives_at, std::move(flight));
}

bool VirtualFabric::can_join(const Flight& datagram, const Flight& next) {
  return datagram.arrived_at == next.arrived_at && datagram.from == next.from &&
         datagram.spine == next.spine && datagram.rail == next.rail && datagram.marked == next.marked &&
         datagram.bytes.size() % datagram.segment_bytes == 0 && next.bytes.size() <= datagram.segment_bytes &&
         datagram.bytes.size() + next.bytes.size() <= Burst::kMaxBytes;
}

void VirtualFabric::arrive(Flight flight) {
  Host& receiver = host(flight.to);
  if (receiver.paused_until <= now_ && random_.chance(faults_.pausing)) {
    receiver.paused_until = now_ + random_.below(static_cast<std::uint32_t>(faults_.pause_ns));
  }
  flight.arrived_at = now_;
  std::vector<Flight>& inbox = inboxes_[flight.to];
  if (options_.coalescing_ns == 0 || inbox.empty() || !can_join(inbox.back(), flight)) {
    flight.segment_bytes = flight.bytes.size();
    inbox.push_back(std::move(flight));
    return;
  }
  inbox.back().bytes.insert(inbox.back().bytes.end(), flight.bytes.begin(), flight.bytes.end());
  ++joined_packets_;
}

void VirtualFabric::poll(std::size_t number) {
  if (host(number).paused_until > now_) return;
  transport::Transport& transport = host(number).transport;
  transport.end_runs();
  for (const Flight& flight : inboxes_[number]) {
    transport.handle_datagram({flight.bytes, flight.arrived_at, flight.marked}, now_);
  }
  inboxes_[number].clear();
  transport.handle_timeouts(now_, now_);
  flush(number);
}

Nanos VirtualFabric::next_event_at() const {
  Nanos next = flights_.empty() ? kNever : flights_.begin()->first;
  for (const auto& host : hosts_) {
    const transport::Transport& transport = host->transport;
    const bool busy = transport.wants_to_transmit() || transport.holds_messages();
    const Nanos due_at = busy ? now_ : transport.next_deadline();
    next = std::min(next, host->paused_until > now_ ? host->paused_until : due_at);
  }
  return next;
}

bool VirtualFabric::run_until(const std::function<bool()>& done, Nanos limit_ns) {
  const Nanos end = now_ + limit_ns;
  while (!done()) {
    const Nanos next = next_event_at();
    if (next > end) {
      now_ = end;
      return false;
    }
    now_ = std::max(now_, next);
    while (!flights_.empty() && flights_.begin()->first <= now_) {
      Flight flight = std::move(flights_.extract(flights_.begin()).mapped());
      flight.hops == kHops ? arrive(std::move(flight)) : forward(std::move(flight));
    }
    for (std::size_t number = 0; number < hosts_.size(); ++number) poll(number);
  }
  return true;
}

void VirtualFabric::run_for(Nanos duration_ns) {
  run_until([] { return false; }, duration_ns);
}

}  // namespace spindrift::test
