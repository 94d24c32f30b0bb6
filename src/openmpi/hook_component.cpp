// Moves a rank from the defaults of `spindrift run` to the components that suit its Open MPI. The framework
// `hook` opens before those whose parameters this changes.

#include <cstdlib>
#include <cstring>
#include <string>

#include "openmpi/library.h"
#include "openmpi/route.h"

namespace spindrift::openmpi {
namespace {

std::string variable_of(const char* parameter) { return std::string("OMPI_MCA_") + parameter; }

bool is_set_to(const char* parameter, const char* value) {
  const char* const given = std::getenv(variable_of(parameter).c_str());
  return given != nullptr && std::strcmp(given, value) == 0;
}

void set_default(const char* parameter, const char* value) {
  setenv(variable_of(parameter).c_str(), value, 0);
}

void select_components(const char* framework, const char* list) {
  setenv(variable_of(framework).c_str(), list, 1);
  // If a tool has called MPI_T_init_thread, the environment has been read already.
  constexpr int kFromEnvironment = 2;
  if (int index = 0;
      find<int(const char*, int*)>("mca_base_var_find_by_name")(framework, &index) == kSuccess) {
    find<int(int, const void*, std::size_t, int, const char*)>("mca_base_var_set_value")(
        index, list, std::strlen(list) + 1, kFromEnvironment, nullptr);
  }
}

void take_our_btl() {
  select_components("btl", "self,spindrift");
  // Below osc/sm, which is faster on the windows of one host that it can serve.
  set_default("osc_rdma_priority", "50");
  // Its way of accumulating a few elements returns wrong results for derived types.
  set_default("osc_rdma_network_max_amo", "0");
}

void take_ofi_btl() {
  set_default("btl_ofi_mode", "2");
  if (is_set_to("osc", kDefaultOscs)) select_components("osc", "pt2pt,sm");
}

int choose_components() noexcept {
  if (!is_set_to("btl", kDefaultBtls)) return kSuccess;
  const Library library;
  const bool by_default = is_set_to("pml", kDefaultPml);
  if (library.suits_our_btl()) {
    take_our_btl();
  } else if (by_default && library.release.is_4_1()) {
    take_ofi_btl();
  } else {
    return kSuccess;
  }
  if (by_default) select_components("pml", "ob1");
  return kSuccess;
}

// Where Open MPI 5.0 has loaded btl/ofi after all, that sleeps for a second when it closes, for the sake of
// libfabric's `sockets` provider. This has it do the rest of its closing alone.
void spare_the_sleep() noexcept {
  auto* const btl = find<Component>("mca_btl_ofi_component");
  auto* const rest = find<int()>("opal_common_ofi_close");
  if (find_release().is_5_0() && btl != nullptr && rest != nullptr) btl->close = rest;
}

}  // namespace
}  // namespace spindrift::openmpi

extern "C" {
__attribute__((visibility("default"))) spindrift::openmpi::HookComponent mca_hook_spindrift_component = {
    .base = {.project = {"ompi"},
             .framework = {"hook"},
             .framework_version = {1, 0, 0},
             .open = spindrift::openmpi::choose_components},
    .before_finalize = spindrift::openmpi::spare_the_sleep};
}
