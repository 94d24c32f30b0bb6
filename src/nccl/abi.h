#pragma once

// The binary interface between NCCL and a network plugin, versions 6 to 12. No package ships it as a header.
// Each structure is one template, from which a version's missing members vanish.

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace spindrift::nccl::abi {

enum class Status : int {
  kSuccess = 0,
  kSystemError = 2,
  kInternalError = 3,
  kInvalidArgument = 4,
  kInvalidUsage = 5,
  kRemoteError = 6,
};

enum class LogLevel : int { kWarn = 2, kInfo = 3 };
inline constexpr unsigned long kLogInit = 0x1;
inline constexpr unsigned long kLogNet = 0x10;
using Logger = void (*)(LogLevel level, unsigned long subsystems, const char* file, int line,
                        const char* format, ...);

inline constexpr std::size_t kHandleBytes = 128;
inline constexpr int kHostMemory = 0x1;
inline constexpr int kMaxRequests =
    32;  // for each connection; a sender has as many for each buffer of a group
// In *request before irecv: the reader polls flags in the buffer, and needs no completion.
inline constexpr std::uintptr_t kCompletionOptional = 0x1;

// Members with the same address must differ in type, hence `id`.
template <int id>
struct Absent {};
template <int version, int first, typename T, int id>
using MemberSince = std::conditional_t<version >= first, T, Absent<id>>;

template <int version>
struct MergedDevices {
  int count;
  int devices[version >= 12 ? 8 : 4];
};

template <int version>
struct Properties {
  template <int first, typename T, int id>
  using Since = MemberSince<version, first, T, id>;

  const char* name;
  const char* pci_path;
  std::uint64_t guid;
  int memory_types;
  [[no_unique_address]] Since<8, int, 0> registration_is_global;
  [[no_unique_address]] Since<9, int, 1> force_flush;
  int speed_mbps;
  int port;
  float latency_us;
  int max_connections;
  int max_group;
  [[no_unique_address]] Since<7, int, 2> offload_type;
  [[no_unique_address]] Since<7, int, 3> offload_version;
  [[no_unique_address]] Since<9, MergedDevices<version>, 4> merged;
  [[no_unique_address]] Since<9, std::size_t, 5> max_point_to_point_bytes;
  [[no_unique_address]] Since<9, std::size_t, 6> max_collective_bytes;
  [[no_unique_address]] Since<11, int, 7> max_multi_request;
  [[no_unique_address]] Since<12, std::int16_t, 8> rail_id;
  [[no_unique_address]] Since<12, std::int16_t, 9> plane_id;
};

static_assert(sizeof(Properties<6>) == 48 && sizeof(Properties<7>) == 56 && sizeof(Properties<8>) == 64);
static_assert(sizeof(Properties<9>) == 104 && sizeof(Properties<11>) == 112 && sizeof(Properties<12>) == 128);

// The exported symbol ncclNetPlugin_v<version>.
template <int version>
struct Net {
  template <int first, typename T, int id>
  using Since = MemberSince<version, first, T, id>;
  template <int first, typename Newer, typename Older>
  using Changed = std::conditional_t<version >= first, Newer, Older>;
  using Size = Changed<9, std::size_t, int>;

  const char* name;
  Changed<11, Status (*)(void** context, std::uint64_t communicator, void* config, Logger, void* profiler),
          Changed<10, Status (*)(Logger, void* profiler), Status (*)(Logger)>>
      init;
  Status (*devices)(int* count);
  Status (*get_properties)(int device, Properties<version>*);
  Changed<11, Status (*)(void* context, int device, void* handle, void** listener),
          Status (*)(int device, void* handle, void** listener)>
      listen;
  Changed<11, Status (*)(void* context, int device, void* handle, void** sender, void** offload),
          Changed<10, Status (*)(int device, void* config, void* handle, void** sender, void** offload),
                  Changed<7, Status (*)(int device, void* handle, void** sender, void** offload),
                          Status (*)(int device, void* handle, void** sender)>>>
      connect;
  Changed<7, Status (*)(void* listener, void** receiver, void** offload),
          Status (*)(void* listener, void** receiver)>
      accept;
  Status (*register_memory)(void* connection, void* data, Changed<8, std::size_t, int> bytes, int type,
                            void** registration);
  void* register_dma_buffer;
  Status (*deregister_memory)(void* connection, void* registration);
  Changed<10,
          Status (*)(void* sender, void* data, Size bytes, int tag, void* registration, void* profile,
                     void** request),
          Status (*)(void* sender, void* data, Size bytes, int tag, void* registration, void** request)>
      send;
  Changed<10,
          Status (*)(void* receiver, int count, void** data, Size* bytes, int* tags, void** registrations,
                     void** profiles, void** request),
          Status (*)(void* receiver, int count, void** data, Size* bytes, int* tags, void** registrations,
                     void** request)>
      receive;
  Status (*flush)(void* receiver, int count, void** data, int* bytes, void** registrations, void** request);
  Status (*test)(void* request, int* done, int* bytes);
  Status (*close_sender)(void* sender);
  Status (*close_receiver)(void* receiver);
  Status (*close_listener)(void* listener);
  // NCCL does without those that are null, which is what the plain pointers are for.
  [[no_unique_address]] Since<7, void*, 0> get_device_registration;
  [[no_unique_address]] Since<7, void*, 1> receive_consumed;
  [[no_unique_address]] Since<9, void*, 2> merge_devices;
  [[no_unique_address]] Since<11, Status (*)(void* context), 3> finalize;
  [[no_unique_address]] Since<11, void*, 4> set_attributes;
};

static_assert(sizeof(Net<6>) == 17 * 8 && sizeof(Net<7>) == 19 * 8 && sizeof(Net<9>) == 20 * 8 &&
              sizeof(Net<11>) == 22 * 8);

}  // namespace spindrift::nccl::abi
