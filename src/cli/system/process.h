#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "cli/system/files.h"
#include "cli/system/text.h"

namespace spindrift::cli {

Path own_executable();
std::string own_host_name();

// Where the shell would find `name`, given this search path.
std::optional<Path> find_program(const std::string& name, std::string_view search_path);

// Becomes `command`. Failing that, says why and exits with the shell's 126 or 127.
[[noreturn]] void execute(const Words& command);

// Runs `body` in a child process for at most a minute, and yields what it printed.
// If its status is not zero, what it printed is the error.
Result<std::string> capture(const std::function<int()>& body, std::string_view input = {});
Result<std::string> capture_command(const Words& command, std::string_view input = {});

std::vector<pid_t> all_processes();
Path process_folder(pid_t pid);

}  // namespace spindrift::cli
