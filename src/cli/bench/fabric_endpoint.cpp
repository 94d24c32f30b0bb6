#include "cli/bench/fabric_endpoint.h"

#include <fmt/format.h>
#include <poll.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <sched.h>

#include <cstring>

#include "cli/bench/control_channel.h"
#include "cli/bench/libfabric.h"
#include "io/clock.h"

namespace spindrift::cli::bench {
namespace {

constexpr std::uint64_t kDataTag = 1;
constexpr std::uint64_t kSignalTag = 2;
constexpr std::size_t kPageBytes = 4096;
constexpr std::size_t kMostAddressBytes = 256;

void check(ssize_t status, const char* call) {
  if (status < 0)
    throw BenchError(fmt::format("{}: {}", call, Libfabric::get().strerror(static_cast<int>(-status))));
}

template <typename Owner, typename Open>
void open_into(Owner& owner, const char* call, Open open) {
  typename Owner::pointer opened = nullptr;
  check(open(&opened), call);
  owner.reset(opened);
}

std::size_t in_whole_pages(std::size_t bytes) { return (bytes + kPageBytes - 1) / kPageBytes * kPageBytes; }

fi_info* find_info(const AgentSetup& setup, const std::string& local_address) {
  const Libfabric& library = Libfabric::get();
  const std::unique_ptr<fi_info, void (*)(fi_info*)> hints(library.dupinfo(nullptr), library.freeinfo);
  hints->mode = FI_CONTEXT | FI_CONTEXT2;
  hints->ep_attr->type = FI_EP_RDM;
  hints->domain_attr->threading = FI_THREAD_DOMAIN;
  hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
  hints->domain_attr->mr_mode =
      FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
  hints->fabric_attr->prov_name = strdup(setup.provider.c_str());
  const auto find = [&](std::uint64_t caps) {
    hints->caps = caps;
    fi_info* found = nullptr;
    const bool placed = !local_address.empty();
    const int status = library.getinfo(FI_VERSION(1, 17), placed ? local_address.c_str() : nullptr, nullptr,
                                       placed ? FI_SOURCE : 0, hints.get(), &found);
    return status == 0 ? found : nullptr;
  };
  if (fi_info* found = find(FI_TAGGED | (setup.needs_rma ? FI_RMA : 0))) return found;
  if (fi_info* found = setup.needs_rma ? find(FI_TAGGED) : nullptr) {
    library.freeinfo(found);
    throw BenchError("the provider has no RMA: use --op send");
  }
  throw BenchError(
      fmt::format("libfabric has no such provider with reliable datagrams{}{} (see `fi_info -l`)",
                  local_address.empty() ? "" : " on ", local_address));
}

}  // namespace

FabricEndpoint::FabricEndpoint(const AgentSetup& setup, const std::string& local_address, int control)
    : control_(control),
      destination_offset_(kSourceOffset + in_whole_pages(setup.most_bytes)),
      info_(find_info(setup, local_address), Libfabric::get().freeinfo) {
  if (setup.most_bytes > info_->ep_attr->max_msg_size)
    throw BenchError(
        fmt::format("the provider's messages hold at most {} bytes", info_->ep_attr->max_msg_size));
  open_endpoint();
  register_memory(setup);

  std::size_t address_bytes = kMostAddressBytes;
  card_.address.resize(address_bytes);
  check(fi_getname(&endpoint_->fid, card_.address.data(), &address_bytes), "fi_getname");
  card_.address.resize(address_bytes);
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  card_.host = host.data();
  card_.provider = info_->fabric_attr->prov_name;
  card_.domain = info_->domain_attr->name;
  const std::uint32_t version = Libfabric::get().version();
  card_.libfabric = fmt::format("{}.{}", FI_MAJOR(version), FI_MINOR(version));
}

void FabricEndpoint::open_endpoint() {
  fi_av_attr vector{.type = info_->domain_attr->av_type, .count = 1};
  fi_cq_attr queue{.size = 4 * kMostWindow, .format = FI_CQ_FORMAT_CONTEXT, .wait_obj = FI_WAIT_NONE};
  open_into(fabric_, "fi_fabric",
            [&](auto out) { return Libfabric::get().fabric(info_->fabric_attr, out, nullptr); });
  open_into(domain_, "fi_domain",
            [&](auto out) { return fi_domain(fabric_.get(), info_.get(), out, nullptr); });
  open_into(addresses_, "fi_av_open",
            [&](auto out) { return fi_av_open(domain_.get(), &vector, out, nullptr); });
  open_into(queue_, "fi_cq_open", [&](auto out) { return fi_cq_open(domain_.get(), &queue, out, nullptr); });
  open_into(endpoint_, "fi_endpoint",
            [&](auto out) { return fi_endpoint(domain_.get(), info_.get(), out, nullptr); });
  check(fi_ep_bind(endpoint_.get(), &addresses_->fid, 0), "fi_ep_bind");
  check(fi_ep_bind(endpoint_.get(), &queue_->fid, FI_TRANSMIT | FI_RECV), "fi_ep_bind");
  check(fi_enable(endpoint_.get()), "fi_enable");
}

void FabricEndpoint::register_memory(const AgentSetup& setup) {
  const std::size_t bytes = destination_offset_ + in_whole_pages(setup.most_bytes);
  memory_.reset(static_cast<std::byte*>(std::aligned_alloc(kPageBytes, bytes)));
  if (!memory_) throw BenchError(fmt::format("cannot allocate {} bytes", bytes));
  std::memset(memory_.get(), 0, bytes);  // the peer may read all of it

  const int mode = info_->domain_attr->mr_mode;
  if (!setup.needs_rma && (mode & FI_MR_LOCAL) == 0) return;
  const std::uint64_t access =
      FI_SEND | FI_RECV | (setup.needs_rma ? FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE : 0);
  open_into(region_, "fi_mr_reg", [&](auto out) {
    return fi_mr_reg(domain_.get(), memory_.get(), bytes, access, 0, 1, 0, out, nullptr);
  });
  if ((mode & FI_MR_ENDPOINT) != 0) {
    check(fi_mr_bind(region_.get(), &endpoint_->fid, 0), "fi_mr_bind");
    check(fi_mr_enable(region_.get()), "fi_mr_enable");
  }
  descriptor_ = fi_mr_desc(region_.get());
  card_.key = fi_mr_key(region_.get());
  if ((mode & FI_MR_VIRT_ADDR) != 0) card_.base = reinterpret_cast<std::uintptr_t>(memory_.get());
}

void FabricEndpoint::meet(const EndpointCard& peer) {
  peer_card_ = peer;
  // The provider reads as much as it expects, whatever came.
  peer_card_.address.resize(2 * kMostAddressBytes);
  if (fi_av_insert(addresses_.get(), peer_card_.address.data(), 1, &peer_, 0, nullptr) != 1)
    throw BenchError("the provider refuses the other end's address: do their versions and keys agree?");
}

template <typename Call>
void FabricEndpoint::post(const char* name, Call call) {
  ssize_t status = 0;
  while ((status = call()) == -FI_EAGAIN) poll();
  check(status, name);
}

void FabricEndpoint::send_tagged(std::size_t offset, std::size_t bytes, std::uint64_t tag) {
  const std::byte* data = memory_.get() + offset;
  if (bytes <= info_->tx_attr->inject_size)
    return post("fi_tinject", [&] { return fi_tinject(endpoint_.get(), data, bytes, peer_, tag); });
  fi_context2* context = &contexts_[posted_++];
  post("fi_tsend", [&] { return fi_tsend(endpoint_.get(), data, bytes, descriptor_, peer_, tag, context); });
}

void FabricEndpoint::receive_tagged(std::size_t offset, std::size_t bytes, std::uint64_t tag) {
  fi_context2* context = &contexts_[posted_++];
  post("fi_trecv", [&] {
    return fi_trecv(endpoint_.get(), memory_.get() + offset, bytes, descriptor_, FI_ADDR_UNSPEC, tag, 0,
                    context);
  });
}

void FabricEndpoint::send(std::size_t bytes) { send_tagged(kSourceOffset, bytes, kDataTag); }
void FabricEndpoint::receive(std::size_t bytes) { receive_tagged(destination_offset_, bytes, kDataTag); }
void FabricEndpoint::send_signal() { send_tagged(0, 1, kSignalTag); }
void FabricEndpoint::receive_signal() { receive_tagged(kSourceOffset / 2, 1, kSignalTag); }

void FabricEndpoint::write(std::size_t bytes) {
  const iovec local{source(bytes).data(), bytes};
  const fi_rma_iov remote{peer_card_.base + destination_offset_, bytes, peer_card_.key};
  const fi_msg_rma message{&local, &descriptor_, 1, peer_, &remote, 1, &contexts_[posted_++]};
  post("fi_writemsg",
       [&] { return fi_writemsg(endpoint_.get(), &message, FI_COMPLETION | FI_DELIVERY_COMPLETE); });
}

void FabricEndpoint::read(std::size_t bytes) {
  fi_context2* context = &contexts_[posted_++];
  post("fi_read", [&] {
    return fi_read(endpoint_.get(), destination(bytes).data(), bytes, descriptor_, peer_,
                   peer_card_.base + kSourceOffset, peer_card_.key, context);
  });
}

void FabricEndpoint::complete_all() {
  while (completed_ < posted_) poll();
  posted_ = completed_ = 0;
}

void FabricEndpoint::poll() {
  std::array<fi_cq_entry, 64> entries;
  const ssize_t count = fi_cq_read(queue_.get(), entries.data(), entries.size());
  if (count == -FI_EAGAIN || count == 0) return note_idle();
  if (count == -FI_EAVAIL) report_failed_operation();
  check(count, "fi_cq_read");
  completed_ += count;
  idle_polls_ = 0;
}

void FabricEndpoint::note_idle() {
  constexpr std::uint32_t kPollsPerYield = 256;
  constexpr std::uint32_t kPollsPerCheck = 16 * kPollsPerYield;
  if (++idle_polls_ % kPollsPerYield != 0) return;
  sched_yield();  // the peer may share this core
  if (idle_polls_ % kPollsPerCheck != 0) return;
  if (wait_for(control_, POLLRDHUP, 0)) throw ControlChannel::Closed();
  if (io::now() > deadline_) throw BenchError("the transfers did not end in time");
}

void FabricEndpoint::report_failed_operation() {
  fi_cq_err_entry entry{};
  fi_cq_readerr(queue_.get(), &entry, 0);
  throw BenchError(fmt::format("an operation failed: {}", Libfabric::get().strerror(entry.err)));
}

}  // namespace spindrift::cli::bench
