#include "openmpi/btl.h"

#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <unistd.h>

#include "openmpi/report.h"

namespace spindrift::openmpi {
namespace {

constexpr std::size_t kShortBytes = 512;
// Few enough to stay in the cache. The provider keeps what arrives while all are full.
constexpr int kPostedReceives = 16;

ssize_t post_atomic(fid_ep* endpoint, Operation& operation) {
  const Operation::Remote& remote = operation.remote;
  void* const result = operation.segments[0].start;
  const fi_datatype type = operation.segments[0].bytes == 4 ? FI_UINT32 : FI_UINT64;
  if (operation.kind == Operation::Kind::kFetch) {
    return fi_fetch_atomic(endpoint, &remote.operand, 1, nullptr, result, nullptr, operation.peer->address,
                           remote.address, remote.key, type, remote.atomic, &operation);
  }
  return fi_compare_atomic(endpoint, &remote.operand, 1, nullptr, &remote.compare, nullptr, result, nullptr,
                           operation.peer->address, remote.address, remote.key, type, FI_CSWAP, &operation);
}

ssize_t post_to(fid_ep* endpoint, Operation& operation) {
  const auto& [first, second] = operation.segments;
  const fi_addr_t peer = operation.peer->address;
  switch (operation.kind) {
    case Operation::Kind::kSend: {
      const std::array<iovec, 2> pieces{{{first.start, first.bytes}, {second.start, second.bytes}}};
      return fi_tsendv(endpoint, pieces.data(), nullptr, operation.descriptor.segment_count, peer,
                       operation.tag, &operation);
    }
    case Operation::Kind::kReceive:
      return fi_trecv(endpoint, operation.payload(), kFragmentBytes, nullptr, peer, 0, UINT64_MAX,
                      &operation);
    case Operation::Kind::kRead:
      return fi_read(endpoint, first.start, first.bytes, nullptr, peer, operation.remote.address,
                     operation.remote.key, &operation);
    case Operation::Kind::kWrite:
      return fi_write(endpoint, first.start, first.bytes, nullptr, peer, operation.remote.address,
                      operation.remote.key, &operation);
    default:
      return post_atomic(endpoint, operation);
  }
}

}  // namespace

Btl::Btl(const Library& library, BtlModule& module, Port port, bool has_threads)
    : library_(library),
      module_(module),
      has_threads_(has_threads),
      short_operations_(sizeof(Operation) + kShortBytes),
      long_operations_(sizeof(Operation) + kFragmentBytes),
      port_(std::move(port)) {
  for (int count = 0; count < kPostedReceives; ++count) {
    Operation& receive = allocate(kFragmentBytes);
    receive.kind = Operation::Kind::kReceive;
    start(receive, any_source_);
  }
}

std::unique_lock<std::mutex> Btl::lock() {
  return has_threads_ ? std::unique_lock(mutex_) : std::unique_lock<std::mutex>();
}

Peer* Btl::add_peer(const void* name, bool hides_gpu_memory) {
  fi_addr_t address = FI_ADDR_NOTAVAIL;
  if (fi_av_insert(port_.addresses(), name, 1, &address, 0, nullptr) != 1) return nullptr;
  const auto locked = lock();
  const auto place = peers_.insert(peers_.end(), {.address = address, .hides_gpu_memory = hides_gpu_memory});
  place->place = place;
  return &*place;
}

void Btl::remove_peer(Peer& peer) {
  const auto locked = lock();
  if (!peer.backlog.empty()) return;  // it goes when we close
  fi_av_remove(port_.addresses(), &peer.address, 1, 0);
  peers_.erase(peer.place);
}

Operation& Btl::allocate(std::size_t bytes, std::uint32_t flags) {
  BlockPool& pool = bytes <= kShortBytes ? short_operations_ : long_operations_;
  const auto locked = lock();
  Operation& operation = *new (pool.acquire()) Operation{.pool = &pool};
  operation.segments[0] = {.start = operation.payload(), .bytes = bytes};
  operation.descriptor.segments = operation.segments.data();
  operation.descriptor.segment_count = 1;
  operation.descriptor.flags = flags;
  operation.descriptor.order = Descriptor::kNoOrder;
  return operation;
}

void Btl::release(Operation& operation) {
  const auto locked = lock();
  operation.pool->release(&operation);
}

// False when the provider has no room for it now.
bool Btl::post(Operation& operation) {
  const ssize_t status = post_to(port_.endpoint(), operation);
  if (status != 0 && status != -FI_EAGAIN) give_up(fi_strerror(static_cast<int>(-status)));
  return status == 0;
}

void Btl::start(Operation& operation, Peer& peer) {
  operation.peer = &peer;
  const auto locked = lock();
  if (peer.backlog.empty()) {
    if (post(operation)) return;
    blocked_.push_back(&peer);
  }
  peer.backlog.push_back(&operation);
}

bool Btl::inject(Peer& peer, Tag tag, ByteView bytes) {
  const auto locked = lock();
  return peer.backlog.empty() &&
         fi_tinject(port_.endpoint(), bytes.data(), bytes.size(), peer.address, tag) == 0;
}

void Btl::post_backlogs() {
  std::erase_if(blocked_, [&](Peer* peer) {
    while (!peer->backlog.empty() && post(*peer->backlog.front())) peer->backlog.pop_front();
    return peer->backlog.empty();
  });
}

bool Btl::take_completion(fi_cq_tagged_entry& entry, bool may_read) {
  const auto locked = lock();
  if (completions_taken_ == completions_read_) {
    if (!may_read) return false;
    const ssize_t count = fi_cq_read(port_.queue(), completions_.data(), completions_.size());
    if (count == -FI_EAVAIL) give_up(port_.take_error());
    post_backlogs();
    if (count <= 0) return false;
    completions_taken_ = 0;
    completions_read_ = count;
  }
  entry = completions_[completions_taken_++];
  return true;
}

int Btl::progress() {
  int completed = 0;
  for (fi_cq_tagged_entry entry; take_completion(entry, completed == 0); ++completed) complete(entry);
  return completed;
}

void Btl::deliver(Operation& receive, std::uint64_t tag) {
  if (tag >= kTags || library_.handlers[tag].of_4_1 == nullptr)
    give_up("a peer sent a fragment of an unknown kind");
  const Handler& handler = library_.handlers[tag];
  if (library_.release.is_4_1()) {
    handler.of_4_1(&module_, static_cast<Tag>(tag), &receive.descriptor, handler.data);
  } else {
    const Arrival arrival{nullptr, receive.segments.data(), 1, static_cast<Tag>(tag), handler.data};
    handler.of_5_0(&module_, &arrival);
  }
}

void Btl::complete(const fi_cq_tagged_entry& entry) {
  Operation& operation = *static_cast<Operation*>(entry.op_context);
  Descriptor& descriptor = operation.descriptor;
  auto* const peer = reinterpret_cast<Endpoint*>(operation.peer);
  if (operation.kind == Operation::Kind::kReceive) {
    operation.segments[0].bytes = entry.len;
    deliver(operation, entry.tag);
    start(operation, any_source_);
  } else if (operation.kind == Operation::Kind::kSend) {
    const bool is_ours = (descriptor.flags & Descriptor::kOwnedByBtl) != 0;
    if (descriptor.on_sent != nullptr) descriptor.on_sent(&module_, peer, &descriptor, kSuccess);
    if (is_ours) release(operation);
  } else {
    const Operation::Remote& remote = operation.remote;
    if (remote.callback != nullptr) {
      remote.callback(&module_, peer, operation.segments[0].start, remote.local_handle, remote.context,
                      remote.data, kSuccess);
    }
    release(operation);
  }
}

// ob1 cannot fail one request for a lost fragment, so the job ends, as it does when a TCP connection breaks.
void Btl::give_up(const std::string& cause) {
  report(cause);
  std::string advice = "Spindrift cannot go on";
  if (on_error_ != nullptr) on_error_(&module_, kFatalError, nullptr, advice.data());
  _exit(1);
}

}  // namespace spindrift::openmpi
