// Moves a rank of Open MPI 4.1 from the defaults of `spindrift run` to our BTL. Components of the framework
// `schizo` adjust a process's parameters before the others read them, and Open MPI 5's ranks have no such
// framework.

#include <cstdlib>
#include <cstring>

#include "openmpi/opal.h"
#include "openmpi/route.h"

// After opal_config.h.
#include <orte/mca/mca.h>

namespace spindrift::openmpi {
namespace {

bool is_set_to(const char* name, const char* value) {
  const char* const given = std::getenv(name);
  return given != nullptr && std::strcmp(given, value) == 0;
}

void take_our_btl() {
  setenv("OMPI_MCA_btl", "self,spindrift", 1);
  // Below osc/sm, which is faster on the windows of one host that it can serve.
  setenv("OMPI_MCA_osc_rdma_priority", "50", 0);
  // Its way of accumulating a few elements returns wrong results for derived types.
  setenv("OMPI_MCA_osc_rdma_network_max_amo", "0", 0);
}

void take_ofi_btl() {
  setenv("OMPI_MCA_btl_ofi_mode", "2", 1);
  if (is_set_to("OMPI_MCA_osc", kDefaultOscs)) setenv("OMPI_MCA_osc", "pt2pt,sm", 1);
}

int choose_components() {
  if (is_set_to("OMPI_MCA_btl", kDefaultBtls) && !release_of_open_mpi_4_1().empty()) {
    const bool by_default = is_set_to("OMPI_MCA_pml", kDefaultPml);
    if (by_default) setenv("OMPI_MCA_pml", "ob1", 1);
    if (is_in_open_mpi_4_1()) {
      take_our_btl();
    } else if (by_default) {
      take_ofi_btl();
    }
  }
  return OPAL_ERR_NOT_AVAILABLE;  // it has nothing more to do
}

}  // namespace

struct SchizoComponent {
  mca_base_component_t version;
  mca_base_component_data_t data;
};

}  // namespace spindrift::openmpi

extern "C" {
__attribute__((visibility("default"))) spindrift::openmpi::SchizoComponent mca_schizo_spindrift_component = {
    .version = {ORTE_MCA_BASE_VERSION_2_1_0("schizo", 1, 0, 0), .mca_component_name = "spindrift",
                .mca_open_component = spindrift::openmpi::choose_components}};
}
