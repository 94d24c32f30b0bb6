#pragma once

// The reader's side of runtime::LiveCounters. Nothing here waits for the process.

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

namespace spindrift::cli::top {

// One endpoint's two descriptors. Their numbers may by now name something else, so each use checks.
struct Source {
  pid_t pid = 0;
  int descriptor = 0;
  std::string link;  // what /proc calls the memfd

  // False when it has closed.
  bool ask() const;
  // Empty when it has never answered, or is answering right now. Nothing when it has closed.
  std::optional<std::string> last_answer() const;
};

// Whether it is this user's, and has the provider's thread. Far cheaper than looking at its descriptors.
bool may_have_sources(pid_t pid);

// Nothing when the kernel does not let us look.
std::optional<std::vector<Source>> find_sources(pid_t pid);

}  // namespace spindrift::cli::top
