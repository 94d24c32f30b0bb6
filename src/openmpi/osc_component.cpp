// With threads, only osc/rdma serves windows across hosts, and before 4.1.5 it hangs in some and corrupts
// others. This component fails those when they are made, as Open MPI fails all of them over TCP.

#include "openmpi/opal.h"
#include "openmpi/report.h"

// After opal_config.h.
#include <mpi.h>
#include <ompi/constants.h>
#include <ompi/mca/osc/osc.h>

namespace spindrift::openmpi {
namespace {

constexpr int kAboveAllOthers = 1000;

int initialise_osc(bool /*has_progress_threads*/, bool has_threads) {
  const std::string release = release_of_open_mpi_4_1();
  return has_threads && release.size() == 1 && release < "5" ? OMPI_SUCCESS : OMPI_ERR_NOT_SUPPORTED;
}

// A collective call, as making a window is.
int count_hosts(MPI_Comm communicator) {
  MPI_Comm host = nullptr;
  int place = 0;
  PMPI_Comm_split_type(communicator, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
  PMPI_Comm_rank(host, &place);
  PMPI_Comm_free(&host);
  int hosts = place == 0 ? 1 : 0;
  PMPI_Allreduce(MPI_IN_PLACE, &hosts, 1, MPI_INT, MPI_SUM, communicator);
  return hosts;
}

// osc/rdma spreads its table of ranks over the hosts by one formula, and looks them up by another.
bool finds_every_rank(long ranks, long hosts) {
  const long ranks_on_each = (ranks + hosts - 1) / hosts;
  for (long rank = 0; rank < ranks; ++rank) {
    if (rank * hosts / ranks != rank / ranks_on_each) return false;
  }
  return true;
}

int query_osc(ompi_win_t* /*window*/, void** /*base*/, std::size_t /*bytes*/, int /*unit*/,
              MPI_Comm communicator, opal_info_t* /*info*/, int flavor) {
  int ranks = 0;
  PMPI_Comm_size(communicator, &ranks);
  const int hosts = count_hosts(communicator);
  const bool hangs = flavor == MPI_WIN_FLAVOR_DYNAMIC && hosts > 1 && release_of_open_mpi_4_1() != "0";
  return hangs || !finds_every_rank(ranks, hosts) ? kAboveAllOthers : -1;
}

int refuse_window(ompi_win_t* /*window*/, void** /*base*/, std::size_t /*bytes*/, int /*unit*/,
                  MPI_Comm /*communicator*/, opal_info_t* /*info*/, int flavor, int* /*model*/) {
  report(fmt::format(
      "under MPI_THREAD_MULTIPLE, this Open MPI would {}; ask for a lower thread level, or use Open MPI "
      "4.1.5 or later",
      flavor == MPI_WIN_FLAVOR_DYNAMIC
          ? "hang in a dynamic window across hosts"
          : "reach the wrong rank in a window whose ranks are no multiple of its hosts"));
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
