#pragma once

#include "base/nanos.h"
#include "cli/top/reading.h"
#include "cli/top/sources.h"

namespace spindrift::cli::top {

// Follows this user's endpoints from one reading to the next.
class Watcher {
 public:
  // Without any, it watches all processes.
  explicit Watcher(std::vector<pid_t> pids) : pids_(std::move(pids)) {}

  // Waits for answers, but for no more than half a second.
  Readings read();

 private:
  struct Endpoint {
    Source source;
    Reading reading;
    std::string stale_answer;  // from before we asked
    bool closed = false;
  };

  struct Process {
    std::vector<Endpoint> endpoints;
    Nanos next_search_at = 0;
    bool hidden = false;
  };

  void find_processes();
  static void search(pid_t pid, Process& process);
  static void ask(Endpoint& endpoint);
  static bool is_settled(Endpoint& endpoint);

  std::vector<pid_t> pids_;
  std::map<pid_t, Process> processes_;
};

}  // namespace spindrift::cli::top
