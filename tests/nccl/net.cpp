#include "nccl/net.h"

#include <dlfcn.h>

#include <cstdarg>
#include <cstdio>
#include <mutex>
#include <utility>

namespace spindrift::test {
namespace {

namespace abi = nccl::abi;

std::mutex log_mutex;
std::string log_text;
thread_local std::string last_warning;

void keep_line(abi::LogLevel level, unsigned long /*subsystems*/, const char* /*file*/, int /*line*/,
               const char* format, ...) {
  std::array<char, 1024> line{};
  va_list values;
  va_start(values, format);
  std::vsnprintf(line.data(), line.size(), format, values);
  va_end(values);
  if (level == abi::LogLevel::kWarn) last_warning = line.data();
  if (on_net_log != nullptr) on_net_log();
  const std::lock_guard lock(log_mutex);
  log_text.append(level == abi::LogLevel::kWarn ? "WARN " : "INFO ").append(line.data()).append("\n");
}

void succeed(abi::Status status) {
  if (status != abi::Status::kSuccess) throw NetError(status, last_warning);
}

template <int version>
class VersionedNet final : public Net {
  using Size = typename abi::Net<version>::Size;

 public:
  VersionedNet() : library_(dlopen(SPINDRIFT_NCCL_PLUGIN, RTLD_NOW | RTLD_LOCAL), dlclose) {
    if (library_)
      net_ = static_cast<abi::Net<version>*>(
          dlsym(library_.get(), ("ncclNetPlugin_v" + std::to_string(version)).c_str()));
    if (net_ == nullptr) throw std::runtime_error(dlerror());
    if constexpr (version >= 11)
      succeed(net_->init(&context_, 1, &traffic_class_, keep_line, nullptr));
    else if constexpr (version == 10)
      succeed(net_->init(keep_line, nullptr));
    else
      succeed(net_->init(keep_line));
  }
  ~VersionedNet() override {
    if constexpr (version >= 11) net_->finalize(context_);
  }

  std::string name() override { return net_->name; }

  int devices() override {
    int count = 0;
    succeed(net_->devices(&count));
    return count;
  }

  NetDevice device(int index) override {
    abi::Properties<version> said{};
    succeed(net_->get_properties(index, &said));
    bool sound = said.memory_types == abi::kHostMemory && said.max_connections > 0;
    if constexpr (version >= 8) sound &= said.registration_is_global == 0;
    if constexpr (version >= 9)
      sound &= said.merged.count == 1 && said.merged.devices[0] == index && said.max_point_to_point_bytes > 0;
    if (!sound) throw std::runtime_error("NCCL would not accept these properties");
    return {said.name, said.pci_path != nullptr ? said.pci_path : "", said.speed_mbps, said.latency_us,
            said.max_group};
  }

  void* listen(int device, NetHandle& handle) override {
    void* listener = nullptr;
    if constexpr (version >= 11)
      succeed(net_->listen(context_, device, handle.data(), &listener));
    else
      succeed(net_->listen(device, handle.data(), &listener));
    return listener;
  }

  void* connect(int device, NetHandle& handle) override {
    void *sender = nullptr, *offload = nullptr;
    if constexpr (version >= 11)
      succeed(net_->connect(context_, device, handle.data(), &sender, &offload));
    else if constexpr (version == 10)
      succeed(net_->connect(device, &traffic_class_, handle.data(), &sender, &offload));
    else if constexpr (version >= 7)
      succeed(net_->connect(device, handle.data(), &sender, &offload));
    else
      succeed(net_->connect(device, handle.data(), &sender));
    return sender;
  }

  void* accept(void* listener) override {
    void* receiver = nullptr;
    if constexpr (version >= 7)
      succeed(net_->accept(listener, &receiver, nullptr));
    else
      succeed(net_->accept(listener, &receiver));
    return receiver;
  }

  void* register_memory(void* connection, ByteSpan bytes) override {
    void* registration = nullptr;
    succeed(net_->register_memory(connection, bytes.data(), static_cast<int>(bytes.size()), abi::kHostMemory,
                                  &registration));
    return registration;
  }

  void deregister(void* connection, void* registration) override {
    succeed(net_->deregister_memory(connection, registration));
  }

  void* send(void* sender, const NetBuffer& buffer) override {
    void* request = this;  // NCCL leaves an old value there
    const auto bytes = static_cast<Size>(buffer.bytes.size());
    if constexpr (version >= 10)
      succeed(
          net_->send(sender, buffer.bytes.data(), bytes, buffer.tag, buffer.registration, nullptr, &request));
    else
      succeed(net_->send(sender, buffer.bytes.data(), bytes, buffer.tag, buffer.registration, &request));
    return request;
  }

  void* receive(void* receiver, std::span<const NetBuffer> group, bool polled) override {
    std::array<void*, 16> data{}, registrations{}, profiles{};
    std::array<Size, 16> sizes{};
    std::array<int, 16> tags{};
    int count = 0;
    for (const NetBuffer& buffer : group) {
      data.at(count) = buffer.bytes.data();
      sizes[count] = static_cast<Size>(buffer.bytes.size());
      tags[count] = buffer.tag;
      registrations[count++] = buffer.registration;
    }
    void* request = polled && version >= 9 ? reinterpret_cast<void*>(abi::kCompletionOptional) : nullptr;
    if constexpr (version >= 10)
      succeed(net_->receive(receiver, count, data.data(), sizes.data(), tags.data(), registrations.data(),
                            profiles.data(), &request));
    else
      succeed(net_->receive(receiver, count, data.data(), sizes.data(), tags.data(), registrations.data(),
                            &request));
    return request;
  }

  bool test(void* request, int* sizes) override {
    int done = 0;
    succeed(net_->test(request, &done, sizes));
    return done != 0;
  }

  void close_sender(void* sender) override { succeed(net_->close_sender(sender)); }
  void close_receiver(void* receiver) override { succeed(net_->close_receiver(receiver)); }
  void close_listener(void* listener) override { succeed(net_->close_listener(listener)); }

 private:
  std::unique_ptr<void, int (*)(void*)> library_;
  abi::Net<version>* net_ = nullptr;
  void* context_ = nullptr;
  int traffic_class_ = -1;
};

template <int version>
std::unique_ptr<Net> load_up_to(int wanted) {
  if (wanted == version) return std::make_unique<VersionedNet<version>>();
  if constexpr (version > 6) return load_up_to<version - 1>(wanted);
  throw std::runtime_error("no such version of the ABI");
}

}  // namespace

std::unique_ptr<Net> Net::load(int version) { return load_up_to<12>(version); }

std::string take_net_log() {
  const std::lock_guard lock(log_mutex);
  return std::exchange(log_text, {});
}

}  // namespace spindrift::test
