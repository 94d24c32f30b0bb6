#include "provider/basic_endpoint.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_collective.h>

#include <chrono>
#include <thread>
#include <utility>

#include "provider/address_bytes.h"
#include "provider/datagram_endpoint.h"
#include "provider/endpoint.h"
#include "provider/memory_region.h"
#include "provider/supervised_job.h"
#include "provider/traffic_class.h"

namespace spindrift::provider {
namespace {

struct OpenEndpoints {
  std::mutex mutex;
  IntrusiveList<BasicEndpoint> list;
};

// Never destroyed: libfabric cleans up after our static destructors would have run.
OpenEndpoints& open_endpoints() {
  static auto* endpoints = new OpenEndpoints;
  return *endpoints;
}

// It never does when exit() was called by a signal handler that interrupted one of our calls.
bool comes_free(runtime::Engine& engine) {
  for (int tries = 0; tries < 1000; ++tries) {
    if (const std::unique_lock lock(engine, std::try_to_lock); lock) return true;
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  return false;
}

}  // namespace

int BasicEndpoint::open(Domain& owner, fi_info* info, fid_ep** opened, void* context) {
  if (info == nullptr) return -FI_EINVAL;
  const Hints hints(info);
  const fi_ep_type type = hints.endpoint.type == FI_EP_DGRAM ? FI_EP_DGRAM : FI_EP_RDM;
  if (const Result<> met = check_hints(hints, type); !met) return refuse(-FI_EINVAL, met.error().message);
  std::vector<io::Interface> interfaces = owner.interfaces();
  std::uint16_t& port = interfaces.front().locator.port;
  port = 0;
  if (info->src_addr != nullptr) {
    const Result<Address> source = decode_address(info->src_addr, info->src_addrlen);
    if (!source) return refuse(-FI_EINVAL, "fi_endpoint: src_addr: " + source.error().message);
    port = source->locators[0].port;
  }
  if (type == FI_EP_DGRAM)
    return hand_out(std::make_unique<DatagramEndpoint>(owner, hints, std::move(interfaces), context), opened);
  return hand_out(std::make_unique<Endpoint>(owner, hints, std::move(interfaces), context), opened);
}

BasicEndpoint::BasicEndpoint(const fid_ep& tables, Domain& owner, const Hints& hints,
                             std::vector<io::Interface> interfaces)
    : fid_ep(tables),
      domain_(owner),
      engine_(owner.engine()),
      caps_(hints.info.caps),
      reporter_(owner),
      settings_(owner.settings()),
      interfaces_(std::move(interfaces)),
      transmit_defaults_(hints.tx.op_flags),
      receive_defaults_(hints.rx.op_flags) {
  settings_.dscp = dscp_for(hints.tclass() != FI_TC_UNSPEC ? hints.tclass() : owner.tclass(), settings_.dscp);
  static fi_ops_ep calls = {.size = sizeof(fi_ops_ep),
                            .cancel = entry<&BasicEndpoint::cancel>,
                            .getopt = entry<&BasicEndpoint::get_option>,
                            .setopt = entry<&BasicEndpoint::set_option>,
                            .tx_ctx = unsupported,
                            .rx_ctx = unsupported,
                            .rx_size_left = unsupported,
                            .tx_size_left = unsupported};
  static fi_ops_cm connection_calls = {.size = sizeof(fi_ops_cm),
                                       .setname = unsupported,
                                       .getname = entry<&BasicEndpoint::get_name>,
                                       .getpeer = unsupported,
                                       .connect = unsupported,
                                       .listen = unsupported,
                                       .accept = unsupported,
                                       .reject = unsupported,
                                       .shutdown = entry<&BasicEndpoint::abandon>,
                                       .join = unsupported};
  ops = &calls;
  cm = &connection_calls;
  collective = no_calls<fi_ops_collective>();
}

void BasicEndpoint::close() {
  {
    const std::lock_guard lock(open_endpoints().mutex);
    unlink();
  }
  shut_down();
}

void BasicEndpoint::shut_down() {
  std::unique_ptr<runtime::Port> closing;  // outlives the lock, which its destructor takes
  const std::lock_guard lock(engine_);
  is_shut_down_ = true;
  is_enabled_ = false;
  stop();
  reporter_.stop();
  cache_.unlink();
  closing = std::move(port_);
}

int BasicEndpoint::abandon(std::uint64_t flags) {
  if (flags != 0) return -FI_EBADFLAGS;
  if (const std::lock_guard lock(engine_); port_) port_->give_up();
  shut_down();
  return 0;
}

void BasicEndpoint::shut_down_all() {
  // In a forked child, the mutex may be held by a thread that exists only in the parent.
  const std::unique_lock lock(open_endpoints().mutex, std::try_to_lock);
  if (!lock) return;
  while (BasicEndpoint* endpoint = open_endpoints().list.pop_front()) {
    if (!endpoint->inherited() && comes_free(endpoint->engine_)) endpoint->shut_down();
  }
}

int BasicEndpoint::bind(struct fid& other, std::uint64_t flags) {
  const std::lock_guard lock(engine_);
  if (is_enabled_) return refuse(-FI_EOPBADSTATE, "fi_ep_bind: the endpoint is enabled already");
  switch (other.fclass) {
    case FI_CLASS_CQ:
      return reporter_.bind(object_of<CompletionQueue>(&other), flags);
    case FI_CLASS_CNTR:
      return reporter_.bind(object_of<Counter>(&other), flags);
    case FI_CLASS_EQ:
      return 0;  // we have no event for it
    case FI_CLASS_AV: {
      auto& addresses = object_of<AddressVector>(&other);
      if (&addresses.domain() != domain_.get()) return -FI_EDOMAIN;
      if (addresses_) return refuse(-FI_EINVAL, "fi_ep_bind: the endpoint has an address vector already");
      addresses_.bind(addresses);
      addresses.attach(cache_);
      return 0;
    }
    default:
      return -FI_EINVAL;
  }
}

int BasicEndpoint::control(int command, void* argument) {
  if (command == FI_ENABLE) return enable();
  if (command != FI_GETOPSFLAG && command != FI_SETOPSFLAG) return -FI_ENOSYS;
  return argument == nullptr ? -FI_EINVAL : control_op_flags(command, *static_cast<std::uint64_t*>(argument));
}

int BasicEndpoint::ensure_port() {
  if (port_) return 0;
  if (is_shut_down_) return -FI_EOPBADSTATE;
  auto port = open_port();
  if (!port) {
    runtime::warn(port.error().message);
    return -FI_EADDRNOTAVAIL;
  }
  port_ = std::move(*port);
  const std::lock_guard lock(open_endpoints().mutex);
  open_endpoints().list.push_back(*this);
  return 0;
}

int BasicEndpoint::enable() {
  if (!addresses_) return -FI_ENOAV;
  if (const int error = ensure_port(); error != 0) return error;
  mark_job_folder();
  const std::lock_guard lock(engine_);
  if (std::exchange(is_enabled_, true)) return 0;
  reporter_.start(*port_, (caps_ & FI_SOURCE) != 0 ? addresses_.get() : nullptr);
  start(*port_);
  return 0;
}

int BasicEndpoint::get_name(void* address, std::size_t* size) {
  if (size == nullptr) return -FI_EINVAL;
  if (const int error = ensure_port(); error != 0) return error;
  const std::lock_guard lock(engine_);
  return give_address(port_->address(), address, *size) ? 0 : -FI_ETOOSMALL;
}

// An operation that has matched or left completes as usual, which is no failure of this call.
ssize_t BasicEndpoint::cancel(void* context) {
  const std::lock_guard lock(engine_);
  if (!is_enabled_) return -FI_EOPBADSTATE;
  cancel_receive(context);
  return 0;
}

void BasicEndpoint::warn_of_unreachable_peer(const Error& error) {
  if (!std::exchange(warned_of_unreachable_peer_, true)) runtime::warn(error.message);
}

bool BasicEndpoint::names_device_memory(void* const* descriptors, std::size_t count) const {
  return reads(descriptors) && std::any_of(descriptors, descriptors + count, [](const void* descriptor) {
           return descriptor != nullptr && MemoryRegion::of(descriptor)->stage() != nullptr;
         });
}

}  // namespace spindrift::provider
