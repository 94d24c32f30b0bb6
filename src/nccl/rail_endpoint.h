#pragma once

#include <rdma/fi_endpoint.h>

#include <map>
#include <optional>
#include <span>
#include <string>

#include "nccl/operation.h"

namespace spindrift::nccl {

// One libfabric endpoint, with its completion queue and its peers.
class RailEndpoint {
 public:
  struct Counters {
    std::uint64_t bytes = 0;         // sent or written
    std::uint64_t tagged_sends = 0;  // of SENDRECV's data
    std::uint64_t eager_sends = 0;
    std::uint64_t control_sends = 0;
    std::uint64_t writes = 0;
    std::uint64_t retries = 0;  // posts that the provider had no room for
    std::uint64_t largest_batch = 0;
  };

  struct Error {
    Operation* operation;  // may be null
    int code;
    std::string text;
  };

  RailEndpoint(const Domain& domain, std::size_t index, fi_wait_obj wait = FI_WAIT_NONE);

  const RailAddress& address() const { return address_; }
  fi_addr_t find_peer(const RailAddress& address);
  std::string describe_peer(fi_addr_t peer) const;

  // Returns libfabric's result.
  ssize_t post(Operation& operation);
  void cancel(Operation& operation);
  // Returns how many entries it has filled, or -FI_EAVAIL when an error is next.
  ssize_t read(std::span<fi_cq_data_entry> entries);
  Error read_error();
  // With FI_WAIT_FD: the descriptor that the next completion makes readable, unless there is work already.
  std::optional<int> prepare_to_sleep();

  // Lets the endpoint close without waiting for what it has not delivered.
  void give_up();
  // Leaves libfabric's objects open for good. A provider that moves data only when called then touches no
  // buffer.
  void abandon();

  std::string describe_counters() const;

 private:
  ssize_t post_send(Operation& operation, const iovec& bytes, void** descriptor);

  fid_fabric* fabric_;
  int wait_descriptor_ = -1;
  Opened<fid_cq> queue_;
  Opened<fid_av> peers_;
  Opened<fid_ep> endpoint_;
  RailAddress address_{};
  std::map<RailAddress, fi_addr_t> known_peers_;
  Counters counters_;
};

}  // namespace spindrift::nccl
