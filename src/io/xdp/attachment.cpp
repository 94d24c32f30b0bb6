#include "io/xdp/attachment.h"

#include <fmt/format.h>

#include <algorithm>

namespace spindrift::io::xdp {

Result<std::unique_ptr<Attachment>> Attachment::open(const Interface& interface,
                                                     const Bypass::Options& options,
                                                     std::uint16_t first_source_port) {
  auto next_hops =
      NextHops::open(interface, std::ranges::count(options.rails, subnet_of(interface), subnet_of) > 1);
  if (!next_hops) return tl::unexpected(next_hops.error());
  auto nic = Nic::share(interface, options);
  if (!nic) return tl::unexpected(nic.error());
  auto attachment = std::make_unique<Attachment>(std::move(*nic), std::move(*next_hops), interface,
                                                 first_source_port, options.dscp);
  if (auto opened = attachment->open_inboxes(interface.locator); !opened)
    return tl::unexpected(opened.error());
  if (!attachment->inboxes_.empty() || interface.locator.type != Locator::Type::kMac) return attachment;
  return fail(fmt::format("{} has no IP address, and so serves at most {} endpoints; open fewer",
                          interface.name, Filter::kSocketsPerQueue));
}

Attachment::Attachment(std::shared_ptr<Nic> nic, NextHops next_hops, const Interface& interface,
                       std::uint16_t first_source_port, std::uint8_t dscp)
    : nic_(std::move(nic)),
      next_hops_(std::move(next_hops)),
      addresses_{.source = interface.locator, .dscp = dscp},
      max_packet_bytes_(std::min(nic_->max_packet_bytes(),
                                 kEthernetBytes + interface.mtu - payload_offset(interface.locator.type))),
      first_source_port_(first_source_port) {
  nic_->device().read_mac(addresses_.own_mac);
}

Result<> Attachment::open_inboxes(const Locator& own) {
  for (const auto& queue : nic_->queues()) {
    auto inbox = Inbox::open(*queue, nic_->filter(), own, nic_->max_packet_bytes());
    if (!inbox) return tl::unexpected(inbox.error());
    if (*inbox == nullptr) return {};
    inboxes_.push_back(std::move(*inbox));
    if (queue->shape().send_buffers > 0) outlet_ = queue.get();
  }
  rule_ = nic_->steer(own);
  return {};
}

// Generic XDP comes after receive offload, whose joined packets we leave to the kernel.
bool Attachment::hears_everything() const {
  if (addresses_.source.type == Locator::Type::kMac) return true;
  return nic_->mode() != XdpMode::kGeneric && (steered() || inboxes_.size() == nic_->all_queues());
}

Attachment::Sent Attachment::send(const Burst& burst, Nanos now) {
  // A wider rail sets the packet size. Nothing checks a ring's frames against the MTU, and some NICs hang on
  // them.
  if (burst.segment_bytes() > max_packet_bytes_)
    return addresses_.source.type == Locator::Type::kMac ? Sent::kDropped : Sent::kForTheKernel;
  if (outlet_ == nullptr) return Sent::kForTheKernel;
  const std::optional<Mac> hop = next_hop(burst.destination(), now);
  if (!hop) return Sent::kForTheKernel;
  addresses_.next_hop = *hop;
  addresses_.destination = burst.destination();
  addresses_.source.port = static_cast<std::uint16_t>(first_source_port_ + burst.path());
  owes_doorbell_ = true;
  for (std::size_t packet = 0; packet < burst.packets(); ++packet) {
    if (!outlet_->send(addresses_, burst.pieces_of(packet))) return Sent::kDropped;
  }
  return Sent::kQueued;
}

unsigned Attachment::flush() {
  if (!owes_doorbell_) return 0;
  const Queue::Rung rung = outlet_->ring_doorbell();
  owes_doorbell_ = rung.busy;
  return rung.system_calls;
}

std::optional<Mac> Attachment::next_hop(const Locator& destination, Nanos now) {
  if (next_hops_.follow_changes(now)) nic_->device().read_mac(addresses_.own_mac);
  if (destination.type != Locator::Type::kMac) return next_hops_.find(destination, now);
  if (destination.host == addresses_.source.host) return std::nullopt;  // a switch sends nothing back
  Mac mac{};
  std::copy_n(destination.host.begin(), mac.size(), mac.begin());
  return mac;
}

}  // namespace spindrift::io::xdp
