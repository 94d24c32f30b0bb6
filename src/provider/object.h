#pragma once

// How C++ objects stand behind libfabric's handles. Each derives from its fid_* struct, which it names
// `Handle`, and its ops tables are filled with entry<&Class::method> and `unsupported`.

#include <rdma/fabric.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <exception>
#include <functional>
#include <memory>
#include <new>
#include <type_traits>
#include <utility>

#include "runtime/log.h"

namespace spindrift::provider {

// `handle` is the object's fid_* struct, or the fid that starts it.
template <typename Object, typename AnyHandle>
Object& object_of(AnyHandle* handle) {
  return *static_cast<Object*>(reinterpret_cast<typename Object::Handle*>(handle));
}

// No exception may reach a C caller. A cancelled thread's unwinding is no std::exception, and passes.
template <typename Return, typename Call>
[[gnu::always_inline]] inline Return guarded(Call&& call) {
  int error = -FI_EOTHER;
  try {
    return call();
  } catch (const std::bad_alloc&) {
    error = -FI_ENOMEM;
  } catch (const std::exception& exception) {
    runtime::warn(exception.what());
  }
  if constexpr (std::is_signed_v<Return>) {
    return error;
  } else {
    return Return{};
  }
}

template <typename Member, typename Object>
Object* subject_of(Member Object::*);
template <typename Return, typename Object, typename... Args>
Object* subject_of(Return (*)(Object&, Args...));

// The C function for a method, or for a function whose first parameter is the object. The slot that it is
// stored in supplies the other template arguments.
template <auto kCall, typename Return, typename AnyHandle, typename... Args>
Return entry(AnyHandle* handle, Args... args) {
  using Object = std::remove_pointer_t<decltype(subject_of(kCall))>;
  return guarded<Return>([&] { return std::invoke(kCall, object_of<Object>(handle), args...); });
}

// libfabric calls most slots without a check, so none may be null.
template <typename Return, typename... Args>
Return unsupported(Args... /*args*/) {
  return -FI_ENOSYS;
}

struct AnyUnsupported {
  template <typename Return, typename... Args>
  using Call = Return (*)(Args...);

  template <typename Return, typename... Args>
  operator Call<Return, Args...>() const {  // NOLINT(google-explicit-constructor)
    return unsupported;
  }
};

// A table of calls that are all unsupported.
template <typename Table>
Table* no_calls() {
  static Table table = []<std::size_t... kCall>(std::index_sequence<kCall...>) {
    return Table{sizeof(Table), (void(kCall), AnyUnsupported())...};
  }(std::make_index_sequence<sizeof(Table) / sizeof(void (*)()) - 1>());
  return &table;
}

// What decides whether an object can be closed.
class Resource {
 public:
  bool in_use() const { return users_ != 0; }

  // A forked child must not speak for its parent, and may find any lock taken.
  bool inherited() const { return getpid() != owner_; }

 private:
  template <typename>
  friend class Use;

  std::atomic<unsigned> users_ = 0;
  pid_t owner_ = getpid();
};

// A pointer that keeps a Resource open.
template <typename Object>
class Use {
 public:
  Use() = default;
  explicit Use(Object& object) { bind(object); }
  Use(const Use&) = delete;
  Use& operator=(const Use&) = delete;
  ~Use() {
    if (object_ != nullptr) --object_->users_;
  }

  // Only once.
  void bind(Object& object) {
    object_ = &object;
    ++object.users_;
  }

  explicit operator bool() const { return object_ != nullptr; }
  Object* get() const { return object_; }
  Object* operator->() const { return object_; }
  Object& operator*() const { return *object_; }

 private:
  Object* object_ = nullptr;
};

template <typename Object>
int close_object(Object& object) {
  if constexpr (std::is_base_of_v<Resource, Object>) {
    if (object.inherited()) return 0;
    if (object.in_use()) return -FI_EBUSY;
  }
  delete &object;
  return 0;
}

template <typename Object>
int bind_object(Object& object, fid* other, std::uint64_t flags) {
  if constexpr (requires { object.bind(*other, flags); }) {
    return other == nullptr ? -FI_EINVAL : object.bind(*other, flags);
  }
  return -FI_ENOSYS;
}

template <typename Object>
int control_object(Object& object, int command, void* argument) {
  if constexpr (requires { object.control(command, argument); }) return object.control(command, argument);
  return -FI_ENOSYS;
}

// An Object's fid. Its bind() and control() are used if it has them.
template <typename Object>
fid make_fid(std::size_t object_class, void* context) {
  static fi_ops ops = {.size = sizeof(fi_ops),
                       .close = entry<&close_object<Object>>,
                       .bind = entry<&bind_object<Object>>,
                       .control = entry<&control_object<Object>>,
                       .ops_open = unsupported,
                       .tostr = unsupported,
                       .ops_set = unsupported};
  return {.fclass = object_class, .context = context, .ops = &ops};
}

// Gives a new object to the application, which ends it with fi_close().
template <typename Object>
int hand_out(std::unique_ptr<Object> object, typename Object::Handle** handle) {
  *handle = object.release();
  return 0;
}

// For the strerror calls, whose buffer is optional.
inline const char* give_text(const char* text, char* buffer, std::size_t size) {
  if (buffer == nullptr || size == 0) return text;
  std::snprintf(buffer, size, "%s", text);
  return buffer;
}

// Says why at FI_LOG_LEVEL=info.
inline int refuse(int error, std::string_view reason) {
  runtime::inform(reason);
  return error;
}

}  // namespace spindrift::provider
