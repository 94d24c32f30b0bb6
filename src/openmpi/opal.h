#pragma once

// Open MPI's internal interfaces, whose layouts hold within the 4.1 series.

// clang-format off
#include <opal_config.h>
#include <opal/mca/btl/btl.h>
#include <opal/mca/pmix/pmix.h>
#include <opal/util/proc.h>
// clang-format on

#include <dlfcn.h>

#include <array>
#include <cstring>
#include <string>
#include <string_view>

namespace spindrift::openmpi {

// Of this process's, as in "4.1.4". Empty if it has none.
inline std::string version_of_open_mpi() {
  void* const library = dlopen("libmpi.so.40", RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return "";
  std::array<char, 256> version{};  // MPI_MAX_LIBRARY_VERSION_STRING
  int length = 0;
  if (void* const ask = dlsym(library, "PMPI_Get_library_version"))
    reinterpret_cast<int (*)(char*, int*)>(ask)(version.data(), &length);
  dlclose(library);
  constexpr std::string_view kName = "Open MPI v";
  if (!std::string_view(version.data()).starts_with(kName)) return "";
  const char* const number = version.data() + kName.size();
  return {number, std::strspn(number, "0123456789.")};
}

// The last number of that, if it is a 4.1. Else empty.
inline std::string release_of_open_mpi_4_1() {
  const std::string version = version_of_open_mpi();
  return version.starts_with("4.1.") ? version.substr(4) : "";
}

// And its objects are laid out as in our headers, which a debug build's are not.
inline bool is_in_open_mpi_4_1() {
  return !release_of_open_mpi_4_1().empty() && opal_value_t_class.cls_sizeof == sizeof(opal_value_t) &&
         opal_proc_t_class.cls_sizeof == sizeof(opal_proc_t) &&
         mca_btl_base_descriptor_t_class.cls_sizeof == sizeof(mca_btl_base_descriptor_t);
}

}  // namespace spindrift::openmpi
