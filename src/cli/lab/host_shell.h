#pragma once

#include <string>

#include "base/result.h"
#include "cli/lab/lab.h"
#include "cli/system/text.h"

namespace spindrift::cli {

// Names the lab that a command means when it has no --name. Set on every lab host.
inline constexpr const char* kLabVariable = "SPINDRIFT_LAB";

// Becomes `command` on a lab host, with its network and host name, and with the lab's ssh first on the path.
// Returns only with an error.
Result<> execute_on_host(const Lab& lab, const std::string& host, const Words& command);

struct SshRequest {
  std::string host;
  std::string command;  // for the shell; empty: an interactive one
};

// Reads ssh's arguments, and ignores its options.
Result<SshRequest> parse_ssh_arguments(const Words& arguments);

// As execute_on_host, but like a login: in the home folder, and without the caller's environment.
Result<> execute_as_ssh(const Lab& lab, const SshRequest& request);

}  // namespace spindrift::cli
