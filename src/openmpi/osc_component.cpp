// With threads, only osc/rdma serves windows across hosts, and before 4.1.5 it hangs in some and corrupts
// others. This component fails those when they are made, as Open MPI fails all of them over TCP.

#include "openmpi/library.h"
#include "openmpi/report.h"

namespace spindrift::openmpi {
namespace {

constexpr int kAboveAllOthers = 1000;

int initialise_osc(bool /*has_progress_threads*/, bool has_threads) {
  const Release release = find_release();
  return has_threads && release.is_4_1() && release.patch < 5 ? kSuccess : kNotSupported;
}

// A collective call, as making a window is.
int count_hosts(Communicator* communicator) {
  constexpr int kSharingMemory = 0;  // MPI_COMM_TYPE_SHARED
  Communicator* host = nullptr;
  int place = 0;
  find<int(Communicator*, int, int, void*, Communicator**)>("PMPI_Comm_split_type")(
      communicator, kSharingMemory, 0, find_symbol("ompi_mpi_info_null"), &host);
  find<int(Communicator*, int*)>("PMPI_Comm_rank")(host, &place);
  find<int(Communicator**)>("PMPI_Comm_free")(&host);
  const int is_first = place == 0 ? 1 : 0;
  int hosts = 0;
  find<int(const void*, void*, int, void*, void*, Communicator*)>("PMPI_Allreduce")(
      &is_first, &hosts, 1, find_symbol("ompi_mpi_int"), find_symbol("ompi_mpi_op_sum"), communicator);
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

int query_osc(void* /*window*/, void** /*base*/, std::size_t /*bytes*/, int /*unit*/,
              Communicator* communicator, void* /*info*/, int flavor) {
  int ranks = 0;
  find<int(Communicator*, int*)>("PMPI_Comm_size")(communicator, &ranks);
  const int hosts = count_hosts(communicator);
  const bool hangs = flavor == OscComponent::kDynamicFlavor && hosts > 1 && find_release().patch != 0;
  return hangs || !finds_every_rank(ranks, hosts) ? kAboveAllOthers : -1;
}

int refuse_window(void* /*window*/, void** /*base*/, std::size_t /*bytes*/, int /*unit*/,
                  Communicator* /*communicator*/, void* /*info*/, int flavor, int* /*model*/) {
  report(fmt::format(
      "under MPI_THREAD_MULTIPLE, this Open MPI would {}; ask for a lower thread level, or use Open MPI "
      "4.1.5 or later",
      flavor == OscComponent::kDynamicFlavor
          ? "hang in a dynamic window across hosts"
          : "reach the wrong rank in a window whose ranks are no multiple of its hosts"));
  return kNotSupported;
}

}  // namespace
}  // namespace spindrift::openmpi

extern "C" {
__attribute__((visibility("default"))) spindrift::openmpi::OscComponent mca_osc_spindrift_component = {
    .base = {.project = {"ompi"}, .framework = {"osc"}, .framework_version = {3, 0, 0}},
    .initialise = spindrift::openmpi::initialise_osc,
    .query = spindrift::openmpi::query_osc,
    .select = spindrift::openmpi::refuse_window,
    .finalize = [] { return spindrift::openmpi::kSuccess; }};
}
