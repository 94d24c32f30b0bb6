#include "cli/lab/namespaces.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <functional>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "base/file_descriptor.h"
#include "cli/system/environment.h"
#include "cli/system/process.h"

namespace spindrift::cli {
namespace {

using NamespaceId = std::pair<dev_t, ino_t>;

Path namespace_path(const std::string& name) { return Path("/run/netns") / name; }

std::optional<NamespaceId> identify_namespace(const Path& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return NamespaceId(status.st_dev, status.st_ino);
}

// Handles rather than ids, which another process could take over before it is signalled.
std::vector<FileDescriptor> processes_inside(const std::set<NamespaceId>& namespaces) {
  std::vector<FileDescriptor> processes;
  for (const pid_t pid : all_processes()) {
    FileDescriptor handle(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
    const auto id = identify_namespace(process_folder(pid) / "ns/net");
    if (pid != getpid() && handle.valid() && id && namespaces.contains(*id)) {
      processes.push_back(std::move(handle));
    }
  }
  return processes;
}

void signal_and_wait(const std::vector<FileDescriptor>& processes, int signal) {
  using std::chrono::steady_clock;
  for (const FileDescriptor& process : processes)
    syscall(SYS_pidfd_send_signal, process.get(), signal, nullptr, 0);
  const auto deadline = steady_clock::now() + std::chrono::seconds(2);
  for (const FileDescriptor& process : processes) {
    pollfd ended{.fd = process.get(), .events = POLLIN};
    while (steady_clock::now() < deadline && poll(&ended, 1, 100) == 0) continue;
  }
}

Result<> end_processes_inside(const Words& names) {
  std::set<NamespaceId> namespaces;
  for (const std::string& name : names) {
    if (const auto id = identify_namespace(namespace_path(name))) namespaces.insert(*id);
  }
  // More than one round, since a process may fork while it is being ended.
  for (const int signal : {SIGTERM, SIGKILL, SIGKILL, SIGKILL}) {
    const std::vector<FileDescriptor> processes = processes_inside(namespaces);
    if (processes.empty()) return {};
    signal_and_wait(processes, signal);
  }
  return fail("processes inside the lab outlive SIGKILL");
}

Result<> change_namespaces(std::string_view verb, const Words& names) {
  const auto ip = find_tool("ip");
  if (!ip) return fail(ip.error().message);
  std::string batch;
  for (const std::string& name : names) batch += fmt::format("netns {} {}\n", verb, name);
  if (const auto done = capture_command({*ip, "-batch", "-"}, batch); !done) {
    return fail(fmt::format("cannot {} network namespaces: {}", verb, done.error().message));
  }
  return {};
}

Result<std::string> capture_in(const std::string& name, const std::function<Result<>()>& body,
                               std::string_view input = {}) {
  return capture_step([&] { return join_namespace(name).and_then(body); }, input);
}

// Each setting is PATH=VALUE, with the path under `folder`.
Result<> write_settings_in(const std::string& name, const Path& folder, const Words& settings) {
  const auto done = capture_in(name, [&]() -> Result<> {
    if (folder.string().starts_with("/sys/")) {
      if (auto mounted = mount_own_sysfs(); !mounted) return mounted;
    }
    for (const auto& [path, value] : parse_environment(settings)) {
      if (auto written = write_file(folder / path, value); !written) return written;
    }
    return {};
  });
  if (!done) return fail(fmt::format("cannot configure {}: {}", name, done.error().message));
  return {};
}

}  // namespace

Result<Path> find_tool(const std::string& tool) {
  // Even root's search path lacks the sbin folders after a plain `su`.
  if (auto path = find_program(tool, value_of(current_environment(), "PATH") + ":/usr/sbin:/sbin"))
    return *path;
  const std::string package = tool == "nft"                  ? "nftables"
                              : tool.ends_with("tables")     ? "iptables"
                              : tool == "ip" || tool == "tc" ? "iproute2"
                                                             : tool;
  return fail(fmt::format("the lab needs '{}', which is missing: install the package {}", tool, package));
}

Result<> add_namespaces(const Words& names) { return change_namespaces("add", names); }

Result<> remove_namespaces(const Words& names) {
  return end_processes_inside(names).and_then([&] { return change_namespaces("delete", names); });
}

Words namespaces_starting_with(const std::string& prefix) {
  Words names;
  for (const Path& path : list_folder(namespace_path(""))) {
    if (path.filename().string().starts_with(prefix)) names.push_back(path.filename());
  }
  return names;
}

Result<> join_namespace(const std::string& name) {
  const FileDescriptor handle(open(namespace_path(name).c_str(), O_RDONLY | O_CLOEXEC));
  if (!handle.valid() || setns(handle.get(), CLONE_NEWNET) != 0) {
    return fail_with_errno("cannot enter the network namespace " + name);
  }
  return {};
}

Result<> mount_own_sysfs() {
  // A slave of the machine's mounts: ours stay private, and a namespace that is deleted there goes here too.
  if (unshare(CLONE_NEWNS) != 0 || mount("", "/", nullptr, MS_SLAVE | MS_REC, nullptr) != 0)
    return fail_with_errno("cannot make a mount namespace");
  umount2("/sys", MNT_DETACH);
  if (mount("sysfs", "/sys", "sysfs", 0, nullptr) != 0 &&
      mount("sysfs", "/sys", "sysfs", MS_RDONLY, nullptr) != 0) {
    return fail_with_errno("cannot mount /sys");
  }
  return {};
}

Result<std::string> capture_step(const std::function<Result<>()>& step, std::string_view input) {
  return capture(
      [&] {
        const Result<> done = step();
        if (!done) std::puts(done.error().message.c_str());
        return done ? 0 : 1;
      },
      input);
}

Result<std::string> run_tool_in(const std::string& name, Words command, std::string_view input) {
  const std::string tool = command.front();
  const auto path = find_tool(tool);
  if (!path) return fail(path.error().message);
  command.front() = *path;
  auto output = capture_in(
      name, [&]() -> Result<> { execute(command); }, input);
  if (!output) return fail(fmt::format("{} failed in {}: {}", tool, name, output.error().message));
  return output;
}

Result<> set_sysctls_in(const std::string& name, const Words& settings) {
  return write_settings_in(name, "/proc/sys/net", settings);
}

Result<> set_device_attributes_in(const std::string& name, const Words& settings) {
  return write_settings_in(name, "/sys/class/net", settings);
}

}  // namespace spindrift::cli
