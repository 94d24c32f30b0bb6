#pragma once

#include <rdma/fi_endpoint.h>

#include <memory>
#include <vector>

#include "base/intrusive_list.h"
#include "provider/address_vector.h"
#include "provider/attributes.h"
#include "provider/domain.h"
#include "provider/hints.h"
#include "provider/reporter.h"

namespace spindrift::provider {

// What every transfer's call says, apart from its buffers.
struct Transfer {
  fi_addr_t peer = FI_ADDR_UNSPEC;
  void* context = nullptr;
  std::uint64_t flags = 0;             // from one of the endpoint's *_flags()
  std::uint64_t data = 0;              // sent with FI_REMOTE_CQ_DATA
  void* const* descriptors = nullptr;  // null, or one for each buffer
};

// An endpoint of either type, apart from its transfers: bindings, name, options, and its life.
class BasicEndpoint : public fid_ep, public Resource, public ListHook<> {
 public:
  using Handle = fid_ep;

  static int open(Domain& owner, fi_info* info, fid_ep** opened, void* context);

  // At exit: endpoints that were left open still deliver what they completed, and write their counters.
  static void shut_down_all();

  int bind(struct fid& other, std::uint64_t flags);
  int control(int command, void* argument);

  // The flags of a call that takes none, of one that takes them, and of an inject.
  std::uint64_t transmit_flags() const { return transmit_flags(transmit_defaults_); }
  std::uint64_t transmit_flags(std::uint64_t given) const {
    const std::uint64_t level = (given & kCompletionLevels) != 0 ? 0 : transmit_defaults_ & kCompletionLevels;
    return given | level | reporter_.transmit().forced_flags;
  }
  std::uint64_t inject_flags() const { return FI_INJECT | (transmit_defaults_ & kCompletionLevels); }
  std::uint64_t receive_defaults() const { return receive_defaults_; }
  std::size_t min_multi_receive_bytes() const { return min_multi_receive_bytes_; }
  bool names_device_memory(void* const* descriptors, std::size_t count) const;

 protected:
  // The longest of each kind of transfer; zero for a kind that it lacks.
  struct Limits {
    std::size_t untagged_bytes = 0;
    std::size_t other_bytes = 0;  // tagged messages, reads and writes
    std::size_t inject_bytes = 0;
    std::size_t atomic_bytes = 0;
  };

  BasicEndpoint(const fid_ep& tables, Domain& owner, const Hints& hints,
                std::vector<io::Interface> interfaces);
  ~BasicEndpoint() = default;

  // The first thing that the destructor of each type does.
  void close();

  virtual Result<std::unique_ptr<runtime::Port>> open_port() = 0;
  virtual Limits limits() const = 0;
  // These are called with the lock held. Transfers are allowed from start() until stop().
  virtual void start(runtime::Port& port) = 0;
  virtual void stop() = 0;
  virtual void cancel_receive(void* context) = 0;

  // Without FI_HMEM, descriptors may be anything.
  bool reads(void* const* descriptors) const {
    return descriptors != nullptr && domain_->allows_device_memory();
  }

  // Says so once.
  void warn_of_unreachable_peer(const Error& error);

  Use<Domain> domain_;
  runtime::Engine& engine_;
  PeerCache cache_;
  std::uint64_t caps_;
  Reporter reporter_;
  Use<AddressVector> addresses_;
  runtime::Settings settings_;
  std::vector<io::Interface> interfaces_;

 private:
  int ensure_port();
  int enable();
  void shut_down();
  int abandon(std::uint64_t flags);
  int get_name(void* address, std::size_t* size);
  ssize_t cancel(void* context);

  // In endpoint_options.cpp.
  int control_op_flags(int command, std::uint64_t& flags);
  std::optional<std::size_t> size_limit(int option) const;
  int get_option(int level, int name, void* value, std::size_t* size);
  int set_option(int level, int name, const void* value, std::size_t size);

  std::unique_ptr<runtime::Port> port_;  // opened when it is enabled, or asked for its name
  std::uint64_t transmit_defaults_;
  std::uint64_t receive_defaults_;
  std::size_t min_multi_receive_bytes_ = 64;
  bool is_enabled_ = false;
  bool is_shut_down_ = false;
  bool warned_of_unreachable_peer_ = false;
};

}  // namespace spindrift::provider
