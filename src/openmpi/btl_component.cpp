// What Open MPI finds when it loads `btl/spindrift`: its calls, translated for a Btl.

#include <unistd.h>

#include <bit>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "openmpi/btl.h"
#include "openmpi/report.h"

extern "C" __attribute__((visibility("default")))
spindrift::openmpi::BtlComponent mca_btl_spindrift_component;

namespace spindrift::openmpi {
namespace {

static_assert(std::endian::native == std::endian::little, "a 32-bit operand is the start of a 64-bit one");

constexpr std::size_t kMostInjectBytes = 1024;
constexpr std::size_t kWordBytes = 8;

BtlModule the_module;
// Never destroyed at exit, where another thread may still be using it.
Btl* btl = nullptr;
Registration local_only;

Peer& peer_of(Endpoint* endpoint) { return *reinterpret_cast<Peer*>(endpoint); }
Operation& operation_of(Descriptor* descriptor) { return *reinterpret_cast<Operation*>(descriptor); }

// Yields how many bytes it took. With a null `place` it copies nothing, and tells where they are.
std::size_t pack(Convertor* convertor, void*& place, std::size_t bytes) {
  iovec piece{place, bytes};
  std::uint32_t pieces = 1;
  if (bytes > 0) btl->library().pack(convertor, &piece, &pieces, &bytes);
  place = piece.iov_base;
  return bytes;
}

bool is_one_piece_of_host_memory(const Convertor& convertor) {
  const auto has = [&](std::uint32_t flag) { return (convertor.flags & flag) != 0; };
  return has(Convertor::kHomogeneous) && !has(Convertor::kOnDevice) &&
         (has(Convertor::kNoGaps) || (has(Convertor::kContiguous) && convertor.count == 1));
}

// The endpoint's name, and then a byte for Peer::hides_gpu_memory.
std::vector<std::uint8_t> own_address() {
  std::vector<std::uint8_t> address = btl->port().name();
  address.push_back(btl->library().hides_gpu_memory() ? 1 : 0);
  return address;
}

int add_procs(BtlModule* /*module*/, std::size_t count, Process** processes, Endpoint** endpoints,
              Bitmap* reachable) noexcept {
  const std::size_t address_bytes = btl->port().name().size() + 1;
  for (std::size_t index = 0; index < count; ++index) {
    const std::vector<std::uint8_t> address = btl->library().address_of(*processes[index]);
    Peer* const peer =
        address.size() == address_bytes ? btl->add_peer(address.data(), address.back() != 0) : nullptr;
    endpoints[index] = reinterpret_cast<Endpoint*>(peer);
    if (peer != nullptr && reachable != nullptr) btl->library().set_bit(reachable, static_cast<int>(index));
  }
  return kSuccess;
}

int del_procs(BtlModule* /*module*/, std::size_t count, Process** /*processes*/,
              Endpoint** endpoints) noexcept {
  for (Endpoint* const endpoint : std::span(endpoints, count)) {
    if (endpoint != nullptr) btl->remove_peer(peer_of(endpoint));
  }
  return kSuccess;
}

int finalize(BtlModule* /*module*/) noexcept {
  delete std::exchange(btl, nullptr);
  return kSuccess;
}

Descriptor* allocate(BtlModule* /*module*/, Endpoint* /*endpoint*/, std::uint8_t /*order*/, std::size_t bytes,
                     std::uint32_t flags) noexcept {
  return bytes <= kFragmentBytes ? &btl->allocate(bytes, flags).descriptor : nullptr;
}

int free_descriptor(BtlModule* /*module*/, Descriptor* descriptor) noexcept {
  btl->release(operation_of(descriptor));
  return kSuccess;
}

// `reserve` bytes for the caller's header, and then as much of the message as fits.
Descriptor* prepare_source(BtlModule* /*module*/, Endpoint* /*endpoint*/, Convertor* convertor,
                           std::uint8_t /*order*/, std::size_t reserve, std::size_t* bytes,
                           std::uint32_t flags) noexcept {
  const std::size_t wanted = std::min(*bytes, kFragmentBytes - reserve);
  const bool in_place = is_one_piece_of_host_memory(*convertor);
  Operation& operation = btl->allocate(reserve + (in_place ? 0 : wanted), flags);
  void* place = in_place ? nullptr : operation.payload() + reserve;
  *bytes = pack(convertor, place, wanted);
  operation.segments[0].bytes = reserve + (in_place ? 0 : *bytes);
  if (in_place && *bytes > 0) {
    operation.segments[1] = {.start = place, .bytes = *bytes};
    operation.descriptor.segment_count = 2;
  }
  return &operation.descriptor;
}

int send(BtlModule* /*module*/, Endpoint* endpoint, Descriptor* descriptor, Tag tag) noexcept {
  operation_of(descriptor).tag = tag;
  btl->start(operation_of(descriptor), peer_of(endpoint));
  return kSuccess;
}

int send_at_once(BtlModule* module, Endpoint* endpoint, Convertor* convertor, void* header,
                 std::size_t header_bytes, std::size_t payload_bytes, std::uint8_t order, std::uint32_t flags,
                 Tag tag, Descriptor** instead) noexcept {
  const std::size_t bytes = header_bytes + payload_bytes;
  if (bytes <= kMostInjectBytes) {
    std::array<std::byte, kMostInjectBytes> message;
    std::memcpy(message.data(), header, header_bytes);
    void* place = message.data() + header_bytes;
    pack(convertor, place, payload_bytes);
    if (btl->inject(peer_of(endpoint), tag, {message.data(), bytes})) return kSuccess;
  }
  if (instead != nullptr) *instead = allocate(module, endpoint, order, bytes, flags);
  return kOutOfResource;  // ob1 then rewinds the convertor
}

Handle* register_memory(BtlModule* /*module*/, Endpoint* endpoint, void* start, std::size_t bytes,
                        std::uint32_t flags) noexcept {
  // Only ob1 asks for this alone, so that the receiver can read a long message. When it is refused the sender
  // writes, and only to host memory.
  if (flags == kRemoteRead && peer_of(endpoint).hides_gpu_memory) return nullptr;
  std::uint64_t access = 0;
  if ((flags & (kRemoteRead | kRemoteAtomic)) != 0) access |= FI_REMOTE_READ;
  if ((flags & (kRemoteWrite | kRemoteAtomic)) != 0) access |= FI_REMOTE_WRITE;
  if (access == 0) return reinterpret_cast<Handle*>(&local_only);
  if ((flags & kRemoteAtomic) != 0) {
    // osc/rdma may update a shorter element by swapping the aligned word around it.
    const std::size_t before = reinterpret_cast<std::uintptr_t>(start) % kWordBytes;
    start = static_cast<std::byte*>(start) - before;
    bytes = (before + bytes + kWordBytes - 1) / kWordBytes * kWordBytes;
  }
  fid_mr* region = nullptr;
  if (fi_mr_reg(btl->port().domain(), start, bytes, access, 0, 0, 0, &region, nullptr) != 0) return nullptr;
  return reinterpret_cast<Handle*>(std::make_unique<Registration>(fi_mr_key(region), region).release());
}

int deregister_memory(BtlModule* /*module*/, Handle* handle) noexcept {
  if (auto* const registration = reinterpret_cast<Registration*>(handle); registration != &local_only) {
    fi_close(&registration->region->fid);
    delete registration;
  }
  return kSuccess;
}

int start_remote(Operation::Kind kind, Endpoint* endpoint, void* local, std::size_t bytes,
                 const Handle* region, const Operation::Remote& remote) {
  Operation& operation = btl->allocate(0);
  operation.kind = kind;
  operation.segments[0] = {.start = local, .bytes = bytes};
  operation.remote = remote;
  std::memcpy(&operation.remote.key, region, sizeof(remote.key));  // it lies unaligned in a header
  btl->start(operation, peer_of(endpoint));
  return kSuccess;
}

template <Operation::Kind kKind>
int transfer(BtlModule* /*module*/, Endpoint* endpoint, void* local, std::uint64_t address,
             Handle* local_handle, Handle* region, std::size_t bytes, int /*flags*/, int /*order*/,
             RemoteCallback callback, void* context, void* data) noexcept {
  return start_remote(kKind, endpoint, local, bytes, region,
                      {address, 0, callback, local_handle, context, data});
}

std::size_t width_of(int flags) { return (flags & kAtomicOf32Bits) != 0 ? 4 : 8; }

// For the other operators, whose signedness it does not tell us, osc/rdma reads and writes under a lock.
int fetch_and_apply(BtlModule* /*module*/, Endpoint* endpoint, void* result, std::uint64_t address,
                    Handle* local_handle, Handle* region, int op, std::uint64_t operand, int flags,
                    int /*order*/, RemoteCallback callback, void* context, void* data) noexcept {
  if (op != kAtomicAdd && op != kAtomicSwap) return kNotSupported;
  const fi_op atomic = op == kAtomicAdd ? FI_SUM : FI_ATOMIC_WRITE;
  return start_remote(Operation::Kind::kFetch, endpoint, result, width_of(flags), region,
                      {address, 0, callback, local_handle, context, data, atomic, operand});
}

int compare_and_swap(BtlModule* /*module*/, Endpoint* endpoint, void* result, std::uint64_t address,
                     Handle* local_handle, Handle* region, std::uint64_t compare, std::uint64_t value,
                     int flags, int /*order*/, RemoteCallback callback, void* context, void* data) noexcept {
  if (region == nullptr) return kNotSupported;  // its own memory, which osc/rdma then swaps itself
  return start_remote(Operation::Kind::kCompare, endpoint, result, width_of(flags), region,
                      {address, 0, callback, local_handle, context, data, FI_CSWAP, value, compare});
}

int register_error_handler(BtlModule* /*module*/, ErrorHandler handler) noexcept {
  btl->set_error_handler(handler);
  return kSuccess;
}

BtlModule describe_module(const Library& library) {
  return {.component = &mca_btl_spindrift_component,
          .eager_limit = kFragmentBytes,
          .rndv_eager_limit = kFragmentBytes,
          .max_send_size = kFragmentBytes,
          .rdma_pipeline_send_length = 0,
          .rdma_pipeline_frag_size = INT32_MAX,
          // Registering is cheap, so a long message is one read, or else one write.
          .min_rdma_pipeline_size = library.hides_gpu_memory() ? 2 * kFragmentBytes : SIZE_MAX,
          .exclusivity = BtlModule::kDefaultExclusivity,
          .latency = 10,
          .bandwidth = 10'000,
          .flags = BtlModule::kSends | BtlModule::kSendsInPlace | BtlModule::kPutsAndGets |
                   (library.release.is_4_1() ? 0 : BtlModule::kCompletesRemotely),
          .registration_handle_size = sizeof(Registration::key),
          .get_limit = SIZE_MAX,
          .put_limit = SIZE_MAX,
          .get_local_registration_threshold = SIZE_MAX,
          .put_local_registration_threshold = SIZE_MAX,
          .add_procs = add_procs,
          .del_procs = del_procs,
          .finalize = finalize,
          .alloc = allocate,
          .free = free_descriptor,
          .prepare_src = prepare_source,
          .send = send,
          .sendi = send_at_once,
          .put = transfer<Operation::Kind::kWrite>,
          .get = transfer<Operation::Kind::kRead>,
          .register_mem = register_memory,
          .deregister_mem = deregister_memory,
          .register_error = register_error_handler};
}

// Atomics make Open MPI 4.1 take osc/rdma for windows, which has faults that osc/pt2pt has not. So it gets
// them only where osc/pt2pt would refuse to work, or the user has asked for osc/rdma. 5.0 has no osc/pt2pt.
bool needs_atomics(const Release& release, bool has_threads) {
  const char* const listed = std::getenv("OMPI_MCA_osc");
  return !release.is_4_1() || has_threads ||
         (listed != nullptr && *listed != '^' && std::strstr(listed, "rdma") != nullptr);
}

void offer_atomics() {
  the_module.flags |= BtlModule::kFetchingAtomics;
  the_module.atomic_flags =
      BtlModule::kAdds | BtlModule::kSwaps | BtlModule::kComparesAndSwaps | BtlModule::kTakes32Bits;
  the_module.atomic_fop = fetch_and_apply;
  the_module.atomic_cswap = compare_and_swap;
}

BtlModule** initialise(int* count, bool /*has_progress_threads*/, bool has_threads) noexcept {
  Result<Port> port = Port::open();
  if (!port) {
    // Open MPI would go on, and blame the network at the first send.
    report(port.error().message);
    _exit(1);
  }
  const Library library;
  the_module = describe_module(library);
  if (needs_atomics(library.release, has_threads)) offer_atomics();
  btl = std::make_unique<Btl>(library, the_module, std::move(*port), has_threads).release();
  const bool is_known = library.publish_address(own_address());
  auto** const modules = is_known ? static_cast<BtlModule**>(std::malloc(sizeof(void*))) : nullptr;
  *count = modules != nullptr ? 1 : 0;
  if (modules != nullptr) modules[0] = &the_module;
  return modules;
}

int progress() noexcept { return btl != nullptr ? btl->progress() : 0; }

// A refusal here keeps the component out of ompi_info, where `spindrift run` looks for it.
int check_host() noexcept { return Library().suits_our_btl() ? kSuccess : kNotAvailable; }

}  // namespace
}  // namespace spindrift::openmpi

spindrift::openmpi::BtlComponent mca_btl_spindrift_component = {
    .base = {.project = {"opal"},
             .framework = {"btl"},
             .framework_version = {3, 1, 0},
             .register_parameters = spindrift::openmpi::check_host},
    .initialise = spindrift::openmpi::initialise,
    .progress = spindrift::openmpi::progress};
