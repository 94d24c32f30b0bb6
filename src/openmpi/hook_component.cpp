// Open MPI 5.0 needs btl/ofi for windows, and that sleeps for a second when it closes, for the sake of
// libfabric's `sockets` provider. This has it do the rest of its closing alone.

#include "openmpi/opal.h"

// After opal_config.h.
#include <ompi/mca/hook/hook.h>

namespace spindrift::openmpi {
namespace {

void spare_the_sleep() {
  if (!version_of_open_mpi().starts_with("5.0.")) return;
  // Every component begins with this structure.
  auto* const btl = static_cast<mca_base_component_t*>(dlsym(RTLD_DEFAULT, "mca_btl_ofi_component"));
  void* const rest = dlsym(RTLD_DEFAULT, "opal_common_ofi_close");
  if (btl != nullptr && rest != nullptr) btl->mca_close_component = reinterpret_cast<int (*)()>(rest);
}

}  // namespace
}  // namespace spindrift::openmpi

extern "C" {
__attribute__((visibility("default"))) ompi_hook_base_component_t mca_hook_spindrift_component = {
    .hookm_version = {OMPI_HOOK_BASE_VERSION_1_0_0, .mca_component_name = "spindrift"},
    .hookm_mpi_finalize_top = spindrift::openmpi::spare_the_sleep};
}
