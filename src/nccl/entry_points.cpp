// What NCCL finds when it loads us: a table of calls for each version of its ABI.

#include <pthread.h>
#include <strings.h>

#include <atomic>
#include <cstdlib>

#include "nccl/abi.h"
#include "nccl/plugin.h"

namespace spindrift::nccl {
namespace {

using abi::Status;

// Never destroyed: NCCL's threads may still call while the process exits.
std::atomic<Plugin*> the_plugin;
// A forked child starts afresh, and must leave alone what is its parent's.
std::atomic<std::uint64_t> forks_behind;

Plugin& plugin() { return *the_plugin; }

// NCCL's pointer to a listener or a connection.
template <typename Object>
struct OpaqueHandle {
  Object* object;
  std::uint64_t forks = forks_behind;

  bool inherited() const { return forks != forks_behind; }
};

template <typename Object>
Object& object_of(void* pointer) {
  const auto* given = static_cast<OpaqueHandle<Object>*>(pointer);
  if (given == nullptr)
    throw PluginError(Status::kInvalidArgument, "a call was given a null connection or listener");
  if (given->inherited())
    throw PluginError(Status::kInvalidUsage, "a forked child cannot use its parent's connections");
  return *given->object;
}

template <typename Object>
void* give(Object* object) {
  return object != nullptr ? new OpaqueHandle<Object>{object} : nullptr;
}

// Null for what is not ours to close.
template <typename Object>
Object* take_back(void* pointer) {
  auto* given = static_cast<OpaqueHandle<Object>*>(pointer);
  return given == nullptr || given->inherited() ? nullptr
                                                : std::unique_ptr<OpaqueHandle<Object>>(given)->object;
}

template <typename Body>
Status guarded(Body body) {
  try {
    body();
    return Status::kSuccess;
  } catch (const PluginError& failure) {
    warn(failure.what());
    return failure.status();
  } catch (const std::exception& error) {
    warn(error.what());
    return Status::kSystemError;
  }
}

Plugin::Context context_of(void* pointer) { return reinterpret_cast<Plugin::Context>(pointer); }

Status initialise(abi::Logger logger, void** context) {
  set_logger(logger);
  return guarded([&] {
    const Plugin::Context made = plugin().initialise(context != nullptr);
    // Now that libfabric is loaded, so that this runs before its clean-up. We are never unloaded.
    [[maybe_unused]] static const int kRegistered = std::atexit([] { plugin().stop_threads(); });
    if (context != nullptr) *context = reinterpret_cast<void*>(made);
  });
}

Status finalise(void* context) {
  return guarded([&] { plugin().finalise(context_of(context)); });
}

Status count_devices(int* count) {
  return guarded([&] { *count = static_cast<int>(plugin().setup()->devices.size()); });
}

template <int version>
Status get_properties(int index, abi::Properties<version>* properties) {
  return guarded([&] {
    const Device& device = plugin().device(index);
    const auto setup = plugin().setup();
    *properties = {.name = device.name.c_str(),
                   .pci_path = device.pci_path.empty() ? nullptr : device.pci_path.c_str(),
                   .guid = static_cast<std::uint64_t>(index),
                   .memory_types = abi::kHostMemory,
                   .speed_mbps = device.speed_mbps,
                   .latency_us = setup->settings.latency_us,
                   .max_connections = 1 << 16,
                   .max_group = kMaxGroup};
    if constexpr (version >= 9) {
      properties->merged = {1, {index}};
      properties->max_point_to_point_bytes = properties->max_collective_bytes =
          std::bit_floor(setup->max_message_bytes);
    }
    if constexpr (version >= 11) properties->max_multi_request = 1;
    if constexpr (version >= 12) properties->rail_id = properties->plane_id = -1;
  });
}

Status listen(void* context, int device, void* handle, void** listener) {
  *listener = nullptr;
  return guarded([&] { *listener = give(plugin().listen(context_of(context), device, handle).release()); });
}

Status connect(void* context, int device, void* handle, void** sender, void** /*offload*/) {
  *sender = nullptr;
  return guarded([&] { *sender = give(plugin().connect(context_of(context), device, handle)); });
}

Status accept_sender(void* listener, void** receiver, void** /*offload*/) {
  *receiver = nullptr;
  return guarded([&] { *receiver = give(accept(object_of<Listener>(listener))); });
}

template <typename Size>
Status register_memory(void* connection, void* data, Size bytes, int type, void** registration) {
  return guarded([&] {
    if (type != abi::kHostMemory)
      throw PluginError(Status::kInvalidArgument, "only host memory can be registered");
    if (std::cmp_less(bytes, 0))
      throw PluginError(Status::kInvalidArgument, "cannot register {} bytes", bytes);
    Domain& domain = object_of<Connection>(connection).endpoint().domain();
    *registration = new Registration(
        domain.register_memory({static_cast<std::byte*>(data), static_cast<std::size_t>(bytes)}));
  });
}

Status deregister_memory(void* connection, void* registration) {
  if (connection != nullptr && static_cast<OpaqueHandle<Connection>*>(connection)->inherited())
    return Status::kSuccess;
  return guarded([&] {
    Connection& owner = object_of<Connection>(connection);
    deregister(owner, std::unique_ptr<Registration>(static_cast<Registration*>(registration)));
  });
}

template <typename Size>
Status post(bool sending, void* pointer, int count, void** data, const Size* bytes, const int* tags,
            void** registrations, void** request) {
  const bool polled = !sending && reinterpret_cast<std::uintptr_t>(*request) == abi::kCompletionOptional;
  *request = nullptr;
  return guarded([&] {
    Connection& connection = object_of<Connection>(pointer);
    if (count < 1 || count > static_cast<int>(kMaxGroup))
      throw PluginError(Status::kInvalidArgument, "a receive has {} buffers, and may have 1 to {}", count,
                        kMaxGroup);
    const std::size_t most_bytes = connection.endpoint().domain().setup().max_message_bytes;
    std::array<Part, kMaxGroup> parts;
    for (int index = 0; index < count; ++index) {
      if (std::cmp_less(bytes[index], 0) || (sending && std::cmp_greater(bytes[index], most_bytes)))
        throw PluginError(Status::kInvalidArgument, "a message has {} bytes, and may have 0 to {}",
                          bytes[index], most_bytes);
      parts[index] = {
          {static_cast<std::byte*>(data[index]), std::min<std::size_t>(bytes[index], most_bytes)},
          tags[index],
          registrations != nullptr ? static_cast<const Registration*>(registrations[index]) : nullptr};
    }
    const std::lock_guard lock(connection.endpoint());
    *request = connection.post(std::span(parts).first(count), sending, polled);
  });
}

// Host memory needs none, which NCCL reads from the null request.
Status flush(void* /*receiver*/, int /*count*/, void** /*data*/, int* /*bytes*/, void** /*registrations*/,
             void** request) {
  *request = nullptr;
  return Status::kSuccess;
}

Status test(void* pointer, int* done, int* bytes) {
  *done = 0;
  return guarded([&] {
    if (pointer == nullptr) throw PluginError(Status::kInvalidArgument, "test was given a null request");
    auto& request = *static_cast<Request*>(pointer);
    Connection& connection = request.connection;
    const std::lock_guard lock(connection.endpoint());
    *done = connection.test(request, bytes);
  });
}

Status close_connection(void* pointer) {
  return guarded([&] {
    if (auto* connection = take_back<Connection>(pointer)) close(*connection);
  });
}

Status close_listener(void* pointer) {
  return guarded([&] {
    if (auto* listener = take_back<Listener>(pointer))
      plugin().close_listener(std::unique_ptr<Listener>(listener));
  });
}

// NCCL uses only the plugin whose name is NCCL_NET, if that is set.
const char* answering_name() {
  const char* wanted = std::getenv("NCCL_NET");
  for (const char* alias : {"AWS Libfabric", "Libfabric", "OFI"}) {
    if (wanted != nullptr && strcasecmp(wanted, alias) == 0) return alias;
  }
  return "Spindrift";
}

// The lambdas leave out what a version has no need of, and make up what it lacks.
template <int version>
abi::Net<version> make_table() {
  using Size = typename abi::Net<version>::Size;
  abi::Net<version> net{.name = answering_name(),
                        .devices = count_devices,
                        .get_properties = get_properties<version>,
                        .register_memory = register_memory,
                        .deregister_memory = deregister_memory,
                        .flush = flush,
                        .test = test,
                        .close_sender = close_connection,
                        .close_receiver = close_connection,
                        .close_listener = close_listener};
  if constexpr (version >= 11) {
    net.init = [](void** context, std::uint64_t, void*, abi::Logger logger, void*) {
      return initialise(logger, context);
    };
    net.listen = listen;
    net.connect = connect;
    net.finalize = finalise;
  } else {
    net.init = [](abi::Logger logger, auto...) { return initialise(logger, nullptr); };
    net.listen = [](int device, void* handle, void** listener) {
      return listen(nullptr, device, handle, listener);
    };
    if constexpr (version == 10) {
      net.connect = [](int device, void*, void* handle, void** sender, void**) {
        return connect(nullptr, device, handle, sender, nullptr);
      };
    } else {
      net.connect = [](int device, void* handle, void** sender, auto...) {
        return connect(nullptr, device, handle, sender, nullptr);
      };
    }
  }
  net.accept = [](void* listener, void** receiver, auto...) {
    return accept_sender(listener, receiver, nullptr);
  };
  // From version 10, a profiler's handle comes before the request.
  net.send = [](void* sender, void* data, Size bytes, int tag, void* registration, auto... rest) {
    return post(true, sender, 1, &data, &bytes, &tag, &registration,
                std::get<sizeof...(rest) - 1>(std::tuple(rest...)));
  };
  net.receive = [](void* receiver, int count, void** data, Size* bytes, int* tags, void** registrations,
                   auto... rest) {
    return post(false, receiver, count, data, bytes, tags, registrations,
                std::get<sizeof...(rest) - 1>(std::tuple(rest...)));
  };
  return net;
}

[[gnu::constructor]] void on_load() {
  the_plugin = new Plugin;
  pthread_atfork(nullptr, nullptr, [] {
    ++forks_behind;
    the_plugin = new Plugin;
  });
}

}  // namespace

extern "C" {
#define SPINDRIFT_EXPORT_TABLE(version) \
  __attribute__((visibility("default"))) abi::Net<version> ncclNetPlugin_v##version = make_table<version>()
SPINDRIFT_EXPORT_TABLE(6);
SPINDRIFT_EXPORT_TABLE(7);
SPINDRIFT_EXPORT_TABLE(8);
SPINDRIFT_EXPORT_TABLE(9);
SPINDRIFT_EXPORT_TABLE(10);
SPINDRIFT_EXPORT_TABLE(11);
SPINDRIFT_EXPORT_TABLE(12);
}

}  // namespace spindrift::nccl
