// Usage: conformance [-]PREFIX... runs the cases with such names, or with '-' all but those; by default, all.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <span>

#include "mpi/conformance/harness.h"

namespace spindrift::conformance {

void report_failure(const char* condition, const char* file, int line) {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  std::fprintf(stderr, "FAILED on rank %d at %s:%d: %s\n", rank, file, line, condition);
  MPI_Abort(MPI_COMM_WORLD, 1);
  std::abort();
}

namespace {

bool is_chosen(std::string_view name, std::span<char*> filters) {
  bool has_wanted = false;
  bool is_wanted = false;
  for (const std::string_view filter : filters) {
    if (filter.starts_with('-') && name.starts_with(filter.substr(1))) return false;
    has_wanted |= !filter.starts_with('-');
    is_wanted |= name.starts_with(filter);
  }
  return is_wanted || !has_wanted;
}

void run_cases(const World& world, std::span<char*> filters) {
  int passed = 0;
  for (const auto& cases :
       {point_to_point_cases(), probe_cases(), collective_cases(), window_cases(), thread_cases()}) {
    for (const Case& each : cases) {
      if (!is_chosen(each.name, filters)) continue;
      const double start = MPI_Wtime();
      each.run(world);
      MPI_Barrier(MPI_COMM_WORLD);
      ++passed;
      if (world.rank == 0) std::printf("ok %s %.2f s\n", each.name.data(), MPI_Wtime() - start);
      std::fflush(stdout);
    }
  }
  if (world.rank == 0) std::printf("passed %d cases\n", passed);
}

}  // namespace
}  // namespace spindrift::conformance

int main(int argc, char** argv) {
  // A library may take other components when it has no threads to allow for.
  const bool has_threads = std::ranges::any_of(spindrift::conformance::thread_cases(), [&](const auto& each) {
    return spindrift::conformance::is_chosen(each.name, {argv + 1, argv + argc});
  });
  int threading = 0;
  MPI_Init_thread(&argc, &argv, has_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &threading);
  EXPECT(threading == MPI_THREAD_MULTIPLE || !has_threads);
  spindrift::conformance::World world;
  MPI_Comm_rank(MPI_COMM_WORLD, &world.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &world.size);
  EXPECT(world.size % 2 == 0);
  spindrift::conformance::run_cases(world, {argv + 1, argv + argc});
  MPI_Finalize();
  return 0;
}
