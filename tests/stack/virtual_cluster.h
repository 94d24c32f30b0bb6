#pragma once

#include <deque>
#include <vector>

#include "message/messenger.h"
#include "support/virtual_fabric.h"

namespace spindrift::test {

// The real message layer over the real transport, on a virtual fabric.
class VirtualCluster {
 public:
  class Node final : link::Router, message::CompletionSink {
   public:
    Node(VirtualFabric& fabric, const message::Config& config)
        : messenger(config, *this, regions, *this), transport_(fabric.add_host(messenger).transport) {}

    message::RegionTable regions;
    message::Messenger messenger;
    std::vector<message::Completion> completions;

   private:
    link::Carrier& carrier_for(link::PeerId /*peer*/) override { return transport_; }
    void on_completion(const message::Completion& completion) override { completions.push_back(completion); }

    transport::Transport& transport_;
  };

  VirtualCluster(std::size_t hosts, const VirtualFabric::Options& options, const message::Config& config = {})
      : fabric(options) {
    for (std::size_t number = 0; number < hosts; ++number) nodes_.emplace_back(fabric, config);
  }

  Node& operator[](std::size_t number) { return nodes_[number]; }

  std::size_t completions() const {
    std::size_t count = 0;
    for (const Node& node : nodes_) count += node.completions.size();
    return count;
  }

 private:
  std::deque<Node> nodes_;  // they outlive the transports

 public:
  VirtualFabric fabric;
};

}  // namespace spindrift::test
