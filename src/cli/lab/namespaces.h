#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/result.h"
#include "cli/system/files.h"
#include "cli/system/text.h"

// Named network namespaces, as `ip netns` keeps them, and the tools that configure them.
namespace spindrift::cli {

// Fails with the name of the package that holds the tool.
Result<Path> find_tool(const std::string& tool);

Result<> add_namespaces(const Words& names);
// Ends the processes inside them first.
Result<> remove_namespaces(const Words& names);
Words namespaces_starting_with(const std::string& prefix);

// Moves this process.
Result<> join_namespace(const std::string& name);
// Gives this process mounts of its own, where /sys/class/net shows the devices of its network namespace.
Result<> mount_own_sysfs();

// Takes a step in a child process, which may change its namespaces, and yields what that printed.
Result<std::string> capture_step(const std::function<Result<>()>& step, std::string_view input = {});
Result<std::string> run_tool_in(const std::string& name, Words command, std::string_view input = {});
// Each setting is PATH=VALUE, with the path under /proc/sys/net.
Result<> set_sysctls_in(const std::string& name, const Words& settings);
// The same under /sys/class/net.
Result<> set_device_attributes_in(const std::string& name, const Words& settings);

}  // namespace spindrift::cli
