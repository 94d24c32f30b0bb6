#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

// What Open MPI 4.1 and 5.0 share with their components. Few installations have these headers, and one binary
// has to serve both, so we declare what we use. tests/openmpi checks it against 4.1's.
namespace spindrift::openmpi {

inline constexpr int kSuccess = 0;
inline constexpr int kOutOfResource = -2;
inline constexpr int kNotSupported = -8;
inline constexpr int kNotAvailable = -16;

using Version = std::array<int, 3>;

// mca_base_component_t and its metadata, with which every component begins.
struct Component {
  Version mca_version{2, 1, 0};
  std::array<char, 16> project{};
  Version project_version{};
  std::array<char, 32> framework{};
  Version framework_version{};
  std::array<char, 64> name{"spindrift"};
  Version version{};
  int (*open)() = nullptr;
  int (*close)() = nullptr;
  void* query = nullptr;
  int (*register_parameters)() = nullptr;
  std::array<std::uint32_t, 8> flags{};
  std::array<std::uint32_t, 9> metadata{};
};

// opal_class_t
struct Class {
  using Method = void (*)(void* object);

  std::array<void*, 6> unused;
  const Method* destructors;  // ends with a null
  std::size_t object_bytes;
};

// opal_object_t
struct Object {
  const Class* type;
  std::int32_t references;
};

// opal_list_item_t
struct ListItem {
  Object object;
  std::array<void*, 3> unused;
};

struct ProcessName {
  std::uint32_t job;
  std::uint32_t rank;
};

// The start of opal_proc_t.
struct Process {
  ListItem item;
  ProcessName name;
};

// The start of opal_convertor_t, which walks the bytes of an application's datatype.
struct Convertor {
  static constexpr std::uint32_t kContiguous = 0x10;
  static constexpr std::uint32_t kNoGaps = 0x20;
  static constexpr std::uint32_t kHomogeneous = 0x8'0000;
  static constexpr std::uint32_t kOnDevice = 0x40'0000 | 0x1000'0000;

  Object object;
  std::uint32_t remote_architecture;
  std::uint32_t flags;
  std::array<void*, 4> unused;
  std::size_t count;
};

struct BtlModule;
struct Endpoint;  // Open MPI leaves these two to the BTL
struct Handle;
struct Bitmap;

using Tag = std::uint8_t;
inline constexpr Tag kTags = 255;

struct Segment {
  void* start;
  std::uint64_t bytes;
};

// mca_btl_base_descriptor_t
struct Descriptor {
  static constexpr std::uint32_t kOwnedByBtl = 0x2;
  static constexpr std::uint8_t kNoOrder = 255;

  std::array<void*, 7> list_item;
  Segment* segments;
  std::size_t segment_count;
  void (*on_sent)(BtlModule*, Endpoint*, Descriptor*, int status);
  void* data;
  void* context;
  std::uint32_t flags;
  std::uint8_t order;
};

// mca_btl_base_receive_descriptor_t, of 5.0 alone.
struct Arrival {
  Endpoint* source;  // may be null
  const Segment* segments;
  std::size_t segment_count;
  Tag tag;
  void* data;
};

// mca_btl_active_message_callback_t
struct Handler {
  union {
    void (*of_4_1)(BtlModule*, Tag, Descriptor*, void* data);
    void (*of_5_0)(BtlModule*, const Arrival*);
  };
  void* data;
};

using RemoteCallback = void (*)(BtlModule*, Endpoint*, void* local, Handle* local_handle, void* context,
                                void* data, int status);
using ErrorHandler = void (*)(BtlModule*, std::int32_t flags, Process* culprit, char* advice);
inline constexpr std::int32_t kFatalError = 0x1;

inline constexpr std::uint32_t kRemoteRead = 0x2;
inline constexpr std::uint32_t kRemoteWrite = 0x4;
inline constexpr std::uint32_t kRemoteAtomic = 0x8;

inline constexpr int kAtomicAdd = 0x1;
inline constexpr int kAtomicSwap = 0x1a;
inline constexpr int kAtomicOf32Bits = 0x1;  // a flag

struct BtlComponent {
  Component base;
  BtlModule** (*initialise)(int* count, bool has_progress_threads, bool has_threads);
  int (*progress)();
};

// mca_btl_base_module_t
struct BtlModule {
  static constexpr std::uint32_t kDefaultExclusivity = 1024;

  static constexpr std::uint32_t kSends = 0x1;
  static constexpr std::uint32_t kPutsAndGets = 0x2 | 0x4;
  static constexpr std::uint32_t kSendsInPlace = 0x8;
  static constexpr std::uint32_t kFetchingAtomics = 0x1'0000;
  static constexpr std::uint32_t kCompletesRemotely = 0x80'0000;  // unknown to 4.1

  static constexpr std::uint32_t kAdds = 0x1;
  static constexpr std::uint32_t kSwaps = 0x1'0000;
  static constexpr std::uint32_t kTakes32Bits = 0x100'0000;
  static constexpr std::uint32_t kComparesAndSwaps = 0x1000'0000;

  using Transfer = int (*)(BtlModule*, Endpoint*, void* local, std::uint64_t address, Handle* local_handle,
                           Handle* region, std::size_t bytes, int flags, int order, RemoteCallback,
                           void* context, void* data);

  BtlComponent* component;
  std::size_t eager_limit;
  std::size_t rndv_eager_limit;
  std::size_t max_send_size;
  std::size_t rdma_pipeline_send_length;
  std::size_t rdma_pipeline_frag_size;
  std::size_t min_rdma_pipeline_size;
  std::uint32_t exclusivity;
  std::uint32_t latency;
  std::uint32_t bandwidth;
  std::uint32_t flags;
  std::uint32_t atomic_flags;
  std::size_t registration_handle_size;
  std::size_t get_limit;
  std::size_t get_alignment;
  std::size_t put_limit;
  std::size_t put_alignment;
  std::size_t get_local_registration_threshold;
  std::size_t put_local_registration_threshold;
  int (*add_procs)(BtlModule*, std::size_t count, Process**, Endpoint**, Bitmap* reachable);
  int (*del_procs)(BtlModule*, std::size_t count, Process**, Endpoint**);
  void* register_handler;
  int (*finalize)(BtlModule*);
  Descriptor* (*alloc)(BtlModule*, Endpoint*, std::uint8_t order, std::size_t bytes, std::uint32_t flags);
  int (*free)(BtlModule*, Descriptor*);
  Descriptor* (*prepare_src)(BtlModule*, Endpoint*, Convertor*, std::uint8_t order, std::size_t reserve,
                             std::size_t* bytes, std::uint32_t flags);
  int (*send)(BtlModule*, Endpoint*, Descriptor*, Tag);
  int (*sendi)(BtlModule*, Endpoint*, Convertor*, void* header, std::size_t header_bytes,
               std::size_t payload_bytes, std::uint8_t order, std::uint32_t flags, Tag, Descriptor** instead);
  Transfer put;
  Transfer get;
  void (*dump)(BtlModule*, Endpoint*, int verbosity);
  void* atomic_op;
  int (*atomic_fop)(BtlModule*, Endpoint*, void* result, std::uint64_t address, Handle* local_handle,
                    Handle* region, int op, std::uint64_t operand, int flags, int order, RemoteCallback,
                    void* context, void* data);
  int (*atomic_cswap)(BtlModule*, Endpoint*, void* result, std::uint64_t address, Handle* local_handle,
                      Handle* region, std::uint64_t compare, std::uint64_t value, int flags, int order,
                      RemoteCallback, void* context, void* data);
  Handle* (*register_mem)(BtlModule*, Endpoint*, void* start, std::size_t bytes, std::uint32_t flags);
  int (*deregister_mem)(BtlModule*, Handle*);
  void* mpool;
  int (*register_error)(BtlModule*, ErrorHandler);
  std::array<void*, 40> rest;  // differs with the release and with CUDA, and may all be zero
};

struct HookComponent {
  Component base;
  std::array<void*, 10> earlier_hooks;
  void (*before_finalize)();
  void (*after_finalize)();
};

struct Communicator;

struct OscComponent {
  static constexpr int kDynamicFlavor = 3;

  Component base;
  int (*initialise)(bool has_progress_threads, bool has_threads);
  int (*query)(void* window, void** base, std::size_t bytes, int unit, Communicator*, void* info, int flavor);
  int (*select)(void* window, void** base, std::size_t bytes, int unit, Communicator*, void* info, int flavor,
                int* model);
  int (*finalize)();
};

// Ranks swap their addresses through a store of keys and values. 4.1 wraps PMIx, and 5.0 calls it directly.
inline constexpr int kGlobalScope = 3;

// opal_value_t, holding bytes.
struct OpalValue {
  static constexpr std::uint8_t kBytes = 20;

  ListItem item;
  const char* key;
  std::uint8_t type;
  alignas(void*) std::int32_t size;
  const std::uint8_t* bytes;
  std::array<void*, 8> other_types;
};

// The start of opal_pmix_base_module_t.
struct OpalPmix {
  std::array<void*, 8> unused;
  int (*put)(int scope, OpalValue*);
  int (*get)(const ProcessName*, const char* key, void* options, OpalValue**);
};

// pmix_value_t, holding bytes.
struct PmixValue {
  static constexpr std::uint16_t kBytes = 27;

  std::uint16_t type;
  std::uint8_t* bytes;
  std::size_t size;
  void* other_types;
};

// pmix_proc_t
struct PmixProcess {
  std::array<char, 256> job;
  std::uint32_t rank;
};

}  // namespace spindrift::openmpi
