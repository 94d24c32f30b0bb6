// What Open MPI 4.1 finds when it loads `btl/spindrift`: its calls, translated for a Btl.

#include <unistd.h>

#include <bit>
#include <cstring>
#include <optional>

#include "openmpi/btl.h"
#include "openmpi/report.h"

extern "C" __attribute__((visibility("default"))) mca_btl_base_component_t mca_btl_spindrift_component;

namespace spindrift::openmpi {
namespace {

using Module = mca_btl_base_module_t;
using Endpoint = mca_btl_base_endpoint_t;
using Descriptor = mca_btl_base_descriptor_t;
using Handle = mca_btl_base_registration_handle_t;
using Callback = mca_btl_base_rdma_completion_fn_t;

static_assert(std::endian::native == std::endian::little, "a 32-bit operand is the start of a 64-bit one");

constexpr std::size_t kMostInjectBytes = 1024;
constexpr std::size_t kWordBytes = 8;
constexpr std::uint32_t kOnDevice = 0x00400000 | 0x10000000;  // CONVERTOR_CUDA and CONVERTOR_CUDA_UNIFIED

Module the_module;
// Never destroyed at exit, where another thread may still be using it.
Btl* btl = nullptr;
Registration local_only;

Peer& peer_of(Endpoint* endpoint) { return *reinterpret_cast<Peer*>(endpoint); }
Operation& operation_of(Descriptor* descriptor) { return *reinterpret_cast<Operation*>(descriptor); }

// Yields how many bytes it took. With a null `place` it copies nothing, and tells where they are.
std::size_t pack(opal_convertor_t* convertor, void*& place, std::size_t bytes) {
  iovec piece{place, bytes};
  std::uint32_t pieces = 1;
  if (bytes > 0) opal_convertor_pack(convertor, &piece, &pieces, &bytes);
  place = piece.iov_base;
  return bytes;
}

int add_procs(Module* /*module*/, std::size_t count, opal_proc_t** processes, Endpoint** endpoints,
              opal_bitmap_t* reachable) noexcept {
  const std::size_t name_bytes = btl->port().name().size();
  for (std::size_t index = 0; index < count; ++index) {
    int status = 0;
    std::uint8_t* name = nullptr;
    std::size_t bytes = 0;
    OPAL_MODEX_RECV(status, &mca_btl_spindrift_component.btl_version, &processes[index]->proc_name, &name,
                    &bytes);
    Peer* const peer = status == OPAL_SUCCESS && bytes == name_bytes ? btl->add_peer(name) : nullptr;
    std::free(name);
    endpoints[index] = reinterpret_cast<Endpoint*>(peer);
    if (peer != nullptr && reachable != nullptr) opal_bitmap_set_bit(reachable, static_cast<int>(index));
  }
  return OPAL_SUCCESS;
}

int del_procs(Module* /*module*/, std::size_t count, opal_proc_t** /*processes*/,
              Endpoint** endpoints) noexcept {
  for (Endpoint* const endpoint : std::span(endpoints, count)) {
    if (endpoint != nullptr) btl->remove_peer(peer_of(endpoint));
  }
  return OPAL_SUCCESS;
}

int finalize(Module* /*module*/) noexcept {
  delete std::exchange(btl, nullptr);
  return OPAL_SUCCESS;
}

Descriptor* allocate(Module* /*module*/, Endpoint* /*endpoint*/, std::uint8_t /*order*/, std::size_t bytes,
                     std::uint32_t flags) noexcept {
  return bytes <= kFragmentBytes ? &btl->allocate(bytes, flags).descriptor : nullptr;
}

int release(Module* /*module*/, Descriptor* descriptor) noexcept {
  btl->release(operation_of(descriptor));
  return OPAL_SUCCESS;
}

// `reserve` bytes for the caller's header, and then as much of the message as fits.
Descriptor* prepare_source(Module* /*module*/, Endpoint* /*endpoint*/, opal_convertor_t* convertor,
                           std::uint8_t /*order*/, std::size_t reserve, std::size_t* bytes,
                           std::uint32_t flags) noexcept {
  const std::size_t wanted = std::min(*bytes, kFragmentBytes - reserve);
  const bool in_place = opal_convertor_need_buffers(convertor) == 0 && (convertor->flags & kOnDevice) == 0;
  Operation& operation = btl->allocate(reserve + (in_place ? 0 : wanted), flags);
  void* place = in_place ? nullptr : operation.payload() + reserve;
  *bytes = pack(convertor, place, wanted);
  operation.segments[0].seg_len = reserve + (in_place ? 0 : *bytes);
  if (in_place && *bytes > 0) {
    operation.segments[1] = {.seg_addr = {.pval = place}, .seg_len = *bytes};
    operation.descriptor.des_segment_count = 2;
  }
  return &operation.descriptor;
}

int send(Module* /*module*/, Endpoint* endpoint, Descriptor* descriptor, mca_btl_base_tag_t tag) noexcept {
  operation_of(descriptor).tag = tag;
  btl->start(operation_of(descriptor), peer_of(endpoint));
  return OPAL_SUCCESS;
}

int send_at_once(Module* module, Endpoint* endpoint, opal_convertor_t* convertor, void* header,
                 std::size_t header_bytes, std::size_t payload_bytes, std::uint8_t order, std::uint32_t flags,
                 mca_btl_base_tag_t tag, Descriptor** instead) noexcept {
  const std::size_t bytes = header_bytes + payload_bytes;
  if (bytes <= kMostInjectBytes) {
    std::array<std::byte, kMostInjectBytes> message;
    std::memcpy(message.data(), header, header_bytes);
    void* place = message.data() + header_bytes;
    pack(convertor, place, payload_bytes);
    if (btl->inject(peer_of(endpoint), tag, {message.data(), bytes})) return OPAL_SUCCESS;
  }
  if (instead != nullptr) *instead = allocate(module, endpoint, order, bytes, flags);
  return OPAL_ERR_OUT_OF_RESOURCE;  // ob1 then rewinds the convertor
}

Handle* register_memory(Module* /*module*/, Endpoint* /*endpoint*/, void* start, std::size_t bytes,
                        std::uint32_t flags) noexcept {
  std::uint64_t access = 0;
  if ((flags & (MCA_BTL_REG_FLAG_REMOTE_READ | MCA_BTL_REG_FLAG_REMOTE_ATOMIC)) != 0)
    access |= FI_REMOTE_READ;
  if ((flags & (MCA_BTL_REG_FLAG_REMOTE_WRITE | MCA_BTL_REG_FLAG_REMOTE_ATOMIC)) != 0)
    access |= FI_REMOTE_WRITE;
  if (access == 0) return reinterpret_cast<Handle*>(&local_only);
  if ((flags & MCA_BTL_REG_FLAG_REMOTE_ATOMIC) != 0) {
    // osc/rdma may update a shorter element by swapping the aligned word around it.
    const std::size_t before = reinterpret_cast<std::uintptr_t>(start) % kWordBytes;
    start = static_cast<std::byte*>(start) - before;
    bytes = (before + bytes + kWordBytes - 1) / kWordBytes * kWordBytes;
  }
  fid_mr* region = nullptr;
  if (fi_mr_reg(btl->port().domain(), start, bytes, access, 0, 0, 0, &region, nullptr) != 0) return nullptr;
  return reinterpret_cast<Handle*>(std::make_unique<Registration>(fi_mr_key(region), region).release());
}

int deregister_memory(Module* /*module*/, Handle* handle) noexcept {
  if (auto* const registration = reinterpret_cast<Registration*>(handle); registration != &local_only) {
    fi_close(&registration->region->fid);
    delete registration;
  }
  return OPAL_SUCCESS;
}

int start_remote(Operation::Kind kind, Endpoint* endpoint, void* local, std::size_t bytes,
                 const Handle* region, const Operation::Remote& remote) {
  Operation& operation = btl->allocate(0);
  operation.kind = kind;
  operation.segments[0] = {.seg_addr = {.pval = local}, .seg_len = bytes};
  operation.remote = remote;
  std::memcpy(&operation.remote.key, region, sizeof(remote.key));  // it lies unaligned in a header
  btl->start(operation, peer_of(endpoint));
  return OPAL_SUCCESS;
}

template <Operation::Kind kKind>
int transfer(Module* /*module*/, Endpoint* endpoint, void* local, std::uint64_t address, Handle* local_handle,
             Handle* region, std::size_t bytes, int /*flags*/, int /*order*/, Callback callback,
             void* context, void* data) noexcept {
  return start_remote(kKind, endpoint, local, bytes, region,
                      {address, 0, callback, local_handle, context, data});
}

std::size_t width_of(int flags) { return (flags & MCA_BTL_ATOMIC_FLAG_32BIT) != 0 ? 4 : 8; }

// For the other operators, whose signedness it does not tell us, osc/rdma reads and writes under a lock.
int fetch_and_apply(Module* /*module*/, Endpoint* endpoint, void* result, std::uint64_t address,
                    Handle* local_handle, Handle* region, mca_btl_base_atomic_op_t op, std::uint64_t operand,
                    int flags, int /*order*/, Callback callback, void* context, void* data) noexcept {
  if (op != MCA_BTL_ATOMIC_ADD && op != MCA_BTL_ATOMIC_SWAP) return OPAL_ERR_NOT_SUPPORTED;
  const fi_op atomic = op == MCA_BTL_ATOMIC_ADD ? FI_SUM : FI_ATOMIC_WRITE;
  return start_remote(Operation::Kind::kFetch, endpoint, result, width_of(flags), region,
                      {address, 0, callback, local_handle, context, data, atomic, operand});
}

int compare_and_swap(Module* /*module*/, Endpoint* endpoint, void* result, std::uint64_t address,
                     Handle* local_handle, Handle* region, std::uint64_t compare, std::uint64_t value,
                     int flags, int /*order*/, Callback callback, void* context, void* data) noexcept {
  if (region == nullptr) return OPAL_ERR_NOT_SUPPORTED;  // its own memory, which osc/rdma then swaps itself
  return start_remote(Operation::Kind::kCompare, endpoint, result, width_of(flags), region,
                      {address, 0, callback, local_handle, context, data, FI_CSWAP, value, compare});
}

int register_error_handler(Module* /*module*/, mca_btl_base_module_error_cb_fn_t handler) noexcept {
  btl->set_error_handler(handler);
  return OPAL_SUCCESS;
}

Module describe_module() {
  return {.btl_component = &mca_btl_spindrift_component,
          .btl_eager_limit = kFragmentBytes,
          .btl_rndv_eager_limit = kFragmentBytes,
          .btl_max_send_size = kFragmentBytes,
          .btl_rdma_pipeline_send_length = kFragmentBytes,
          .btl_rdma_pipeline_frag_size = INT32_MAX,
          .btl_min_rdma_pipeline_size = SIZE_MAX,  // registering is cheap, so a long message is one read
          .btl_exclusivity = MCA_BTL_EXCLUSIVITY_DEFAULT,
          .btl_latency = 10,
          .btl_bandwidth = 10'000,
          .btl_flags = MCA_BTL_FLAGS_SEND | MCA_BTL_FLAGS_SEND_INPLACE | MCA_BTL_FLAGS_RDMA,
          .btl_registration_handle_size = sizeof(Registration::key),
          .btl_get_limit = SIZE_MAX,
          .btl_put_limit = SIZE_MAX,
          .btl_get_local_registration_threshold = SIZE_MAX,
          .btl_put_local_registration_threshold = SIZE_MAX,
          .btl_add_procs = add_procs,
          .btl_del_procs = del_procs,
          .btl_finalize = finalize,
          .btl_alloc = allocate,
          .btl_free = release,
          .btl_prepare_src = prepare_source,
          .btl_send = send,
          .btl_sendi = send_at_once,
          .btl_put = transfer<Operation::Kind::kWrite>,
          .btl_get = transfer<Operation::Kind::kRead>,
          .btl_register_mem = register_memory,
          .btl_deregister_mem = deregister_memory,
          .btl_register_error = register_error_handler};
}

// Atomics make Open MPI take osc/rdma for windows, which has faults that osc/pt2pt has not. So they are
// offered only where osc/pt2pt would refuse to work, or the user has asked for osc/rdma.
void offer_atomics_if_needed(bool has_threads) {
  const char* const listed = std::getenv("OMPI_MCA_osc");
  if (!has_threads && (listed == nullptr || *listed == '^' || std::strstr(listed, "rdma") == nullptr)) return;
  the_module.btl_flags |= MCA_BTL_FLAGS_ATOMIC_FOPS;
  the_module.btl_atomic_flags = MCA_BTL_ATOMIC_SUPPORTS_ADD | MCA_BTL_ATOMIC_SUPPORTS_SWAP |
                                MCA_BTL_ATOMIC_SUPPORTS_CSWAP | MCA_BTL_ATOMIC_SUPPORTS_32BIT;
  the_module.btl_atomic_fop = fetch_and_apply;
  the_module.btl_atomic_cswap = compare_and_swap;
}

Module** initialise(int* count, bool /*has_progress_threads*/, bool has_threads) noexcept {
  Result<Port> port = Port::open();
  if (!port) {
    // Open MPI would go on, and blame the network at the first send.
    report(port.error().message);
    _exit(1);
  }
  the_module = describe_module();
  offer_atomics_if_needed(has_threads);
  btl = std::make_unique<Btl>(the_module, std::move(*port), has_threads).release();
  std::vector<std::uint8_t> name = btl->port().name();
  int status = 0;
  OPAL_MODEX_SEND(status, OPAL_PMIX_GLOBAL, &mca_btl_spindrift_component.btl_version, name.data(),
                  static_cast<std::int32_t>(name.size()));
  auto** const modules = status == OPAL_SUCCESS ? static_cast<Module**>(std::malloc(sizeof(void*))) : nullptr;
  *count = modules != nullptr ? 1 : 0;
  if (modules != nullptr) modules[0] = &the_module;
  return modules;
}

int progress() noexcept { return btl != nullptr ? btl->progress() : 0; }

// A refusal here keeps the component out of ompi_info, where `spindrift run` looks for it.
int check_host() noexcept { return is_in_open_mpi_4_1() ? OPAL_SUCCESS : OPAL_ERR_NOT_AVAILABLE; }

}  // namespace
}  // namespace spindrift::openmpi

mca_btl_base_component_t mca_btl_spindrift_component = {
    .btl_version = {MCA_BTL_DEFAULT_VERSION("spindrift"),
                    .mca_register_component_params = spindrift::openmpi::check_host},
    .btl_init = spindrift::openmpi::initialise,
    .btl_progress = spindrift::openmpi::progress};
