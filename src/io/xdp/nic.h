#pragma once

#include <map>
#include <memory>
#include <vector>

#include "io/xdp/device.h"
#include "io/xdp/queue.h"
#include "io/xdp/shared_filter.h"
#include "io/xdp/steering.h"

namespace spindrift::io::xdp {

// What a process has of one interface: a part in its XDP program, and some of its queues.
class Nic {
 public:
  // The endpoints of a process share one. `interface` has the port of the one that asks. Only one thread at a
  // time may call this or drop the result.
  static Result<std::shared_ptr<Nic>> share(const Interface& interface, const Bypass::Options& options);
  static Result<Bypass::Survey> survey(const Interface& interface, const Bypass::Options& options,
                                       std::size_t ranks);
  explicit Nic(const Interface& interface);

  const DeviceControl& device() const { return device_; }
  const Filter& filter() const { return filter_->filter(); }
  // None when other ranks have them all.
  const std::vector<std::unique_ptr<Queue>>& queues() const { return queues_; }
  std::size_t all_queues() const { return counts_.receiving; }
  XdpMode mode() const;
  std::size_t max_packet_bytes() const;

  // To our first queue. Null when there is no need or no way.
  std::unique_ptr<SteeringRule> steer(const Locator& endpoint);

 private:
  Result<> check_ethernet() const;
  std::size_t queues_of_rank(const Bypass::Options& options, std::size_t ranks) const;
  std::uint32_t receive_buffers(const Bypass::Options& options, std::size_t queues) const;
  Result<> claim_queues(const Bypass::Options& options);
  Result<> claim_up_to(std::size_t count, const Bypass::Options& options);
  std::unique_ptr<SteeringRule> add_rule(const Locator& endpoint, std::uint32_t queue);
  Ethtool ethtool() const;

  Interface interface_;
  DeviceControl device_;
  DeviceControl::Queues counts_;
  std::uint32_t buffer_bytes_;
  ForkStamp stamp_;
  bool steers_ = false;
  std::unique_ptr<SharedFilter> filter_;
  std::vector<std::unique_ptr<Queue>> queues_;
  std::map<std::uint32_t, PrivateDescriptor> rule_leases_;
};

}  // namespace spindrift::io::xdp
