#include "provider/supervised_job.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <atomic>
#include <cstdlib>
#include <cstring>

#include "base/file_descriptor.h"
#include "runtime/log.h"

namespace spindrift::provider {
namespace {

const char* job_folder() { return std::getenv("SPINDRIFT_RUN"); }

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

}  // namespace spindrift::provider
