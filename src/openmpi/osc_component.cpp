// With threads, only osc/rdma serves windows across hosts, and from 4.1.1 to 4.1.4 it waits for a lock that
// it holds in a dynamic one. This component fails such a window when it is made, as Open MPI does over TCP.

#include "openmpi/btl.h"

// After opal_config.h.
#include <ompi/group/group.h>
#include <ompi/mca/osc/osc.h>

namespace spindrift::openmpi {
namespace {

constexpr int kAboveAllOthers = 1000;

int initialise_osc(bool /*has_progress_threads*/, bool has_threads) {
  const std::string release = release_of_open_mpi_4_1();
  const bool hangs = release.size() == 1 && release >= "1" && release <= "4";
  return has_threads && hangs ? OMPI_SUCCESS : OMPI_ERR_NOT_SUPPORTED;
}

int query_osc(ompi_win_t* /*window*/, void** /*base*/, std::size_t /*bytes*/, int /*unit*/,
              MPI_Comm communicator, opal_info_t* /*info*/, int flavor) {
  if (flavor != MPI_WIN_FLAVOR_DYNAMIC) return -1;
  MPI_Group group = nullptr;
  PMPI_Comm_group(communicator, &group);
  const bool spans_hosts = ompi_group_have_remote_peers(group);
  PMPI_Group_free(&group);
  return spans_hosts ? kAboveAllOthers : -1;
}

int refuse_window(ompi_win_t* /*window*/, void** /*base*/, std::size_t /*bytes*/, int /*unit*/,
                  MPI_Comm /*communicator*/, opal_info_t* /*info*/, int /*flavor*/, int* /*model*/) {
  report(
      "under MPI_THREAD_MULTIPLE, this Open MPI would hang in a dynamic window across hosts; ask for a lower "
      "thread level, or use Open MPI 4.1.5 or later");
  return OMPI_ERR_NOT_SUPPORTED;
}

}  // namespace
}  // namespace spindrift::openmpi

extern "C" {
__attribute__((visibility("default"))) ompi_osc_base_component_t mca_osc_spindrift_component = {
    .osc_version = {OMPI_OSC_BASE_VERSION_3_0_0, .mca_component_name = "spindrift"},
    .osc_init = spindrift::openmpi::initialise_osc,
    .osc_query = spindrift::openmpi::query_osc,
    .osc_select = spindrift::openmpi::refuse_window,
    .osc_finalize = [] { return int{OMPI_SUCCESS}; }};
}
