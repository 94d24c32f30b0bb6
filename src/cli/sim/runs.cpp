#include "cli/sim/runs.h"

#include <fmt/format.h>
#include <malloc.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <future>

#include "cli/report/progress_bar.h"

namespace spindrift::cli {
namespace {

// A batch system gives a job fewer than the machine has.
unsigned usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores)
                                                          : std::max(std::thread::hardware_concurrency(), 1U);
}

// A large fabric jumps between the state of thousands of hosts, and so between more pages than the processor
// can map at once. The heap is grown, untouched, and kept, so that what follows lies on huge pages.
void put_heap_on_huge_pages(std::size_t hosts) {
  constexpr std::size_t kFewestHosts = 512;
  constexpr std::size_t kBytesPerHost = 256 * kKiB;
  if (hosts < kFewestHosts) return;
  mallopt(M_ARENA_MAX, 1);
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, -1);
  void* block = std::aligned_alloc(getpagesize(), hosts * kBytesPerHost);
  if (block != nullptr) madvise(block, hosts * kBytesPerHost, MADV_HUGEPAGE);
  std::free(block);
}

}  // namespace

bool has_finished(const SimRun& run) {
  const sim::Traffic* listed = run.scenario.workload.listed.get();
  if (run.outcome.end == sim::Outcome::End::kTimeLimit)
    return listed != nullptr && listed->has_endless_flows();
  return run.outcome.end == sim::Outcome::End::kCompleted;
}

void simulate_all(std::vector<SimRun>& runs, unsigned threads, bool keep_flows) {
  std::vector<double> weights;
  std::size_t most_hosts = 0;
  for (const SimRun& run : runs) {
    most_hosts = std::max<std::size_t>(most_hosts, run.scenario.workload.ranks);
    const sim::Volume volume = sim::volume_of(run.scenario);
    weights.push_back(1 + volume.flows + volume.bytes / run.scenario.payload_bytes);
  }
  put_heap_on_huge_pages(most_hosts);

  std::vector<std::atomic<double>> progress(runs.size());
  std::atomic<std::size_t> begun = 0;
  std::atomic<std::size_t> ended = 0;
  const auto work = [&] {
    for (std::size_t turn = begun++; turn < runs.size(); turn = begun++) {
      // A sweep usually ends with its largest points, which must not be left to run alone.
      const std::size_t index = runs.size() - 1 - turn;
      SimRun& run = runs[index];
      run.outcome = sim::simulate(run.scenario, &progress[index]);
      run.summary = sim::summarise(run.scenario, run.outcome);
      if (!keep_flows) run.outcome.flows = std::vector<sim::Flow>();
      ++ended;
    }
  };
  std::vector<std::future<void>> workers(
      std::min<std::size_t>(threads > 0 ? threads : usable_cores(), runs.size()));
  for (std::future<void>& worker : workers) worker = std::async(std::launch::async, work);

  ProgressBar bar;
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (std::future<void>& worker : workers) {
    while (worker.wait_for(std::chrono::milliseconds(200)) != std::future_status::ready) {
      const double done = std::inner_product(weights.begin(), weights.end(), progress.begin(), 0.0);
      bar.show(done / total, fmt::format("{} of {} runs", ended.load(), runs.size()));
    }
    worker.get();
  }
}

}  // namespace spindrift::cli
