#include "nccl/handlers_kept.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

namespace spindrift::nccl {
namespace {

// It stops libinfinipath from setting its handlers at all, so that even a signal during the load is safe.
constexpr const char* kNoHandlersName = "IPATH_NO_BACKTRACE";
constexpr const char* kNoHandlersAssignment = "IPATH_NO_BACKTRACE=1";

// Unlike setenv, this frees no list that another thread may be reading. For that reason its own stays too.
void append_to_environment(const char* assignment) {
  static auto* const kLists = new std::vector<std::vector<char*>>;
  std::vector<char*>& list = kLists->emplace_back();
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) list.push_back(*entry);
  list.insert(list.end(), {const_cast<char*>(assignment), nullptr});
  __atomic_store_n(&environ, list.data(), __ATOMIC_RELEASE);
}

}  // namespace

SignalHandlersKept::SignalHandlersKept() {
  for (int signal = 1; signal < NSIG; ++signal) sigaction(signal, nullptr, &before_[signal]);
  dl_iterate_phdr(
      [](dl_phdr_info* library, std::size_t /*size*/, void* names) {
        static_cast<std::vector<std::string>*>(names)->emplace_back(library->dlpi_name);
        return 0;
      },
      &known_libraries_);
  lent_variable_ = std::getenv(kNoHandlersName) == nullptr;
  if (lent_variable_) append_to_environment(kNoHandlersAssignment);
}

SignalHandlersKept::~SignalHandlersKept() {
  if (lent_variable_) unsetenv(kNoHandlersName);
  for (int signal = 1; signal < NSIG; ++signal) {
    struct sigaction now {};
    if (sigaction(signal, nullptr, &now) == 0 && is_from_new_library(now))
      sigaction(signal, &before_[signal], nullptr);
  }
}

// Another thread of the application may have set a handler meanwhile, and that one has to stay.
bool SignalHandlersKept::is_from_new_library(const struct sigaction& action) const {
  Dl_info symbol{};
  link_map* library = nullptr;
  return dladdr1(reinterpret_cast<void*>(action.sa_handler), &symbol, reinterpret_cast<void**>(&library),
                 RTLD_DL_LINKMAP) != 0 &&
         std::ranges::count(known_libraries_, library->l_name) == 0;
}

}  // namespace spindrift::nccl
