#pragma once

#include "io/xdp/next_hops.h"
#include "io/xdp/nic.h"

namespace spindrift::io::xdp {

// One endpoint's use of one interface.
class Attachment {
 public:
  enum class Sent : std::uint8_t { kQueued, kDropped, kForTheKernel };

  // Paths are the source ports from `first_source_port` up. Only one thread at a time may open or destroy
  // attachments.
  static Result<std::unique_ptr<Attachment>> open(const Interface& interface, const Bypass::Options& options,
                                                  std::uint16_t first_source_port);
  Attachment(std::shared_ptr<Nic> nic, NextHops next_hops, const Interface& interface,
             std::uint16_t first_source_port, std::uint8_t dscp);

  const Nic& nic() const { return *nic_; }
  // One for each queue that it has.
  const std::vector<std::unique_ptr<Inbox>>& inboxes() const { return inboxes_; }
  bool steered() const { return rule_ != nullptr; }
  bool hears_everything() const;

  Sent send(const Burst& burst, Nanos now);
  // Returns the number of system calls.
  unsigned flush();
  bool owes_doorbell() const { return owes_doorbell_; }

 private:
  Result<> open_inboxes(const Locator& own);
  std::optional<Mac> next_hop(const Locator& destination, Nanos now);

  std::shared_ptr<Nic> nic_;
  std::vector<std::unique_ptr<Inbox>> inboxes_;
  std::unique_ptr<SteeringRule> rule_;
  Queue* outlet_ = nullptr;  // null when it has none that sends
  NextHops next_hops_;
  FrameAddresses addresses_;
  std::size_t max_packet_bytes_;
  std::uint16_t first_source_port_;
  bool owes_doorbell_ = false;
};

}  // namespace spindrift::io::xdp
