#include "provider/supervised_job.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <cstring>

#include "base/file_descriptor.h"
#include "runtime/log.h"

namespace spindrift::provider {
namespace {

const char* job_folder() { return std::getenv("SPINDRIFT_RUN"); }

long number_in(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr ? std::atol(value) : 0;
}

}  // namespace

void warn_if_hidden_from_job() {
  const char* filter = std::getenv("FI_PROVIDER");
  if (job_folder() == nullptr || filter == nullptr || *filter == '\0') return;
  const bool named = strcasestr(filter, "spindrift") != nullptr;
  const bool excluding = *filter == '^';
  if (named != excluding || (!excluding && strcasestr(filter, "efa") != nullptr)) return;
  runtime::warn(
      fmt::format("FI_PROVIDER={} hides Spindrift from this process: something that the job runs sets it "
                  "after spindrift run did; remove that line or set it to spindrift",
                  filter));
}

// A host that does not share the folder fails here, which `spindrift run` allows for.
void mark_job_folder() {
  static std::atomic_flag marked;
  const char* folder = job_folder();
  if (folder == nullptr || *folder != '/' || marked.test_and_set()) return;
  const FileDescriptor mark(
      open(fmt::format("{}/enabled", folder).c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
}

bool is_supervised() { return job_folder() != nullptr; }

std::string job_counters_folder() {
  if (!is_supervised() || std::getenv("SPINDRIFT_RUN_STATS") == nullptr) return "";
  return access(job_folder(), W_OK) == 0 ? job_folder() : "";
}

bool job_spans_hosts() {
  const auto are_elsewhere = [](const char* here, const char* all) {
    return number_in(here) > 0 && number_in(here) < number_in(all);
  };
  return is_supervised() &&
         (are_elsewhere("OMPI_COMM_WORLD_LOCAL_SIZE", "OMPI_COMM_WORLD_SIZE") ||
          are_elsewhere("MPI_LOCALNRANKS", "PMI_SIZE") || number_in("SLURM_STEP_NUM_NODES") > 1);
}

}  // namespace spindrift::provider
