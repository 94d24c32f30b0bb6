#include "provider/endpoint.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_collective.h>

#include <chrono>
#include <thread>
#include <utility>

#include "provider/address_bytes.h"
#include "provider/calls.h"
#include "provider/supervised_job.h"

namespace spindrift::provider {
namespace {

struct OpenEndpoints {
  std::mutex mutex;
  IntrusiveList<Endpoint> list;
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

fi_ops_collective collective_calls = {sizeof(fi_ops_collective),
                                      unsupported,
                                      unsupported,
                                      unsupported,
                                      unsupported,
                                      unsupported,
                                      unsupported,
                                      unsupported,
                                      unsupported,
                                      unsupported,
                                      unsupported,
                                      unsupported};

}  // namespace

int Endpoint::open(Domain& owner, fi_info* info, fid_ep** opened, void* context) {
  if (info == nullptr) return -FI_EINVAL;
  const Hints hints(info);
  if (const Result<> met = check_hints(hints); !met) return refuse(-FI_EINVAL, met.error().message);
  std::vector<io::Interface> interfaces = owner.interfaces();
  std::uint16_t& port = interfaces.front().locator.port;
  port = 0;
  if (info->src_addr != nullptr) {
    const Result<Address> source = decode_address(info->src_addr, info->src_addrlen);
    if (!source) return refuse(-FI_EINVAL, "fi_endpoint: src_addr: " + source.error().message);
    port = source->locators[0].port;
  }
  return hand_out(std::make_unique<Endpoint>(owner, hints, std::move(interfaces), context), opened);
}

Endpoint::Endpoint(Domain& owner, const Hints& hints, std::vector<io::Interface> interfaces, void* context)
    : fid_ep{.fid = make_fid<Endpoint>(FI_CLASS_EP, context),
             .msg = &untagged_calls,
             .rma = &rma_calls,
             .tagged = &tagged_calls,
             .atomic = &atomic_calls,
             .collective = &collective_calls},
      domain_(owner),
      engine_(owner.engine()),
      caps_(hints.info.caps),
      transmit_defaults_(hints.tx.op_flags),
      receive_defaults_(hints.rx.op_flags),
      reporter_(owner),
      settings_(owner.settings()),
      interfaces_(std::move(interfaces)) {
  static fi_ops_ep calls = {.size = sizeof(fi_ops_ep),
                            .cancel = entry<&Endpoint::cancel>,
                            .getopt = entry<&Endpoint::get_option>,
                            .setopt = entry<&Endpoint::set_option>,
                            .tx_ctx = unsupported,
                            .rx_ctx = unsupported,
                            .rx_size_left = unsupported,
                            .tx_size_left = unsupported};
  static fi_ops_cm connection_calls = {.size = sizeof(fi_ops_cm),
                                       .setname = unsupported,
                                       .getname = entry<&Endpoint::get_name>,
                                       .getpeer = unsupported,
                                       .connect = unsupported,
                                       .listen = unsupported,
                                       .accept = unsupported,
                                       .reject = unsupported,
                                       .shutdown = entry<&Endpoint::abandon>,
                                       .join = unsupported};
  ops = &calls;
  cm = &connection_calls;
  const std::lock_guard lock(open_endpoints().mutex);
  open_endpoints().list.push_back(*this);
}

Endpoint::~Endpoint() {
  {
    const std::lock_guard lock(open_endpoints().mutex);
    unlink();
  }
  shut_down();
}

void Endpoint::shut_down() {
  std::unique_ptr<runtime::Endpoint> closing;  // outlives the lock, which its destructor takes
  const std::lock_guard lock(engine_);
  is_shut_down_ = true;
  messenger_ = nullptr;
  reporter_.stop();
  cache_.unlink();
  closing = std::move(port_);
}

int Endpoint::abandon(std::uint64_t flags) {
  if (flags != 0) return -FI_EBADFLAGS;
  if (const std::lock_guard lock(engine_); port_) port_->give_up();
  shut_down();
  return 0;
}

void Endpoint::shut_down_all() {
  // In a forked child, the mutex may be held by a thread that exists only in the parent.
  const std::unique_lock lock(open_endpoints().mutex, std::try_to_lock);
  if (!lock) return;
  while (Endpoint* endpoint = open_endpoints().list.pop_front()) {
    if (!endpoint->inherited() && comes_free(endpoint->engine_)) endpoint->shut_down();
  }
}

int Endpoint::bind(struct fid& other, std::uint64_t flags) {
  const std::lock_guard lock(engine_);
  if (messenger_ != nullptr) return refuse(-FI_EOPBADSTATE, "fi_ep_bind: the endpoint is enabled already");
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

int Endpoint::control(int command, void* argument) {
  if (command == FI_ENABLE) return enable();
  if (command != FI_GETOPSFLAG && command != FI_SETOPSFLAG) return -FI_ENOSYS;
  return argument == nullptr ? -FI_EINVAL : control_op_flags(command, *static_cast<std::uint64_t*>(argument));
}

int Endpoint::open_port() {
  if (port_) return 0;
  if (is_shut_down_) return -FI_EOPBADSTATE;
  auto port = runtime::Endpoint::open(engine_, settings_, interfaces_, domain_->regions(), reporter_);
  if (!port) {
    runtime::warn(port.error().message);
    return -FI_EADDRNOTAVAIL;
  }
  port_ = std::move(*port);
  return 0;
}

int Endpoint::enable() {
  if (!addresses_) return -FI_ENOAV;
  if (const int error = open_port(); error != 0) return error;
  mark_job_folder();
  const std::lock_guard lock(engine_);
  if (messenger_ != nullptr) return 0;
  reporter_.start(*port_, (caps_ & FI_SOURCE) != 0 ? addresses_.get() : nullptr);
  messenger_ = &port_->messenger();
  cache_.port = port_.get();
  port_->set_address_book(
      [this](const Address& peer) { return addresses_->index_of(peer) != FI_ADDR_NOTAVAIL; });
  return 0;
}

int Endpoint::get_name(void* address, std::size_t* size) {
  if (size == nullptr) return -FI_EINVAL;
  if (const int error = open_port(); error != 0) return error;
  const std::lock_guard lock(engine_);
  return give_address(port_->address(), address, *size) ? 0 : -FI_ETOOSMALL;
}

// An operation that has matched or left completes as usual, which is no failure of this call.
ssize_t Endpoint::cancel(void* context) {
  const std::lock_guard lock(engine_);
  if (messenger_ == nullptr) return -FI_EOPBADSTATE;
  messenger_->cancel(context);
  return 0;
}

link::PeerId Endpoint::learn_peer(fi_addr_t index) {
  const Address* address = addresses_->find(index);
  if (address == nullptr) return link::kAnyPeer;
  const Result<link::PeerId> peer = port_->add_peer(*address);
  if (!peer) {
    if (!std::exchange(warned_of_unreachable_peer_, true)) runtime::warn(peer.error().message);
    return link::kAnyPeer;
  }
  if (index >= cache_.peers.size()) cache_.peers.resize(index + 1, link::kAnyPeer);
  return cache_.peers[index] = *peer;
}

}  // namespace spindrift::provider
