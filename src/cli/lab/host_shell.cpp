#include "cli/lab/host_shell.h"

#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include <string_view>

#include "cli/lab/namespaces.h"
#include "cli/lab/stock_host.h"
#include "cli/system/environment.h"
#include "cli/system/process.h"

namespace spindrift::cli {
namespace {

Result<> take_host_identity(const Lab& lab, const std::string& name) {
  if (auto mounted = mount_own_sysfs(); !mounted) return mounted;
  if (unshare(CLONE_NEWUTS) != 0 || sethostname(name.data(), name.size()) != 0)
    return fail_with_errno("cannot set the host name");
  if (mount(lab.hosts_path().c_str(), "/etc/hosts", nullptr, MS_BIND, nullptr) != 0) {
    return fail_with_errno("cannot mount the lab's /etc/hosts");
  }
  return {};
}

}  // namespace

Result<> execute_on_host(const Lab& lab, const std::string& host, const Words& command) {
  const auto number = find_host(lab.topology(), host);
  if (!number) return fail(number.error().message);
  const std::string name = host_name(*number);
  if (auto entered =
          join_namespace(lab.namespace_of(name)).and_then([&] { return take_host_identity(lab, name); });
      !entered) {
    return entered;
  }
  Environment environment = current_environment();
  const std::string ssh_folder = lab.ssh_path().parent_path();
  Words search_path = split(environment.contains("PATH") ? environment["PATH"] : "/usr/bin:/bin", ':');
  std::erase(search_path, ssh_folder);
  environment["PATH"] = ssh_folder + ":" + join(search_path, ":");
  environment["HOSTNAME"] = name;
  environment[kLabVariable] = lab.name();
  if (lab.topology().stock) {
    if (auto applied = apply_stock_limits(lab, environment); !applied) return applied;
  }
  replace_environment(environment);
  execute(command);
}

Result<SshRequest> parse_ssh_arguments(const Words& arguments) {
  constexpr std::string_view kOptionsWithValue = "BbcDEeFIiJLlmOoPpQRSWw";
  SshRequest request;
  auto word = arguments.begin();
  // Options may stand on either side of the host.
  for (; word != arguments.end() && (word->starts_with('-') || request.host.empty()); ++word) {
    if (!word->starts_with('-')) {
      request.host = word->substr(word->find('@') + 1);
    } else if (word->find_first_of(kOptionsWithValue) == word->size() - 1 && word + 1 != arguments.end()) {
      ++word;
    }
  }
  if (request.host.empty()) return fail("the lab's ssh needs a host: ssh HOST [COMMAND...]");
  request.command = join(Words(word, arguments.end()), " ");
  return request;
}

Result<> execute_as_ssh(const Lab& lab, const SshRequest& request) {
  // A setting that reaches a remote rank on the lab must have been forwarded, as on a real cluster.
  Environment environment = current_environment();
  std::erase_if(environment, [](const auto& variable) {
    return !contains({"HOME", "LANG", "LOGNAME", "PATH", "SHELL", "TERM", "USER"}, variable.first);
  });
  replace_environment(environment);
  if (chdir(value_of(environment, "HOME").c_str()) != 0 && chdir("/") != 0)
    return fail_with_errno("cannot enter /");
  return execute_on_host(
      lab, request.host,
      request.command.empty() ? Words{"/bin/sh"} : Words{"/bin/sh", "-c", request.command});
}

}  // namespace spindrift::cli
