#include "cli/lab/stock_host.h"

#include <fmt/format.h>
#include <sys/mount.h>
#include <unistd.h>

#include <cerrno>

#include "cli/lab/namespaces.h"
#include "cli/lab/stock_limit.h"
#include "cli/system/process.h"

namespace spindrift::cli {
namespace {

Result<Path> find_stock_buffers_library() {
  const Path prefix = own_executable().parent_path().parent_path();
  const Path file = "spindrift/libspindrift-stock-buffers.so";
  for (const char* libraries : {"lib", "lib64", SPINDRIFT_INSTALL_LIBDIR}) {
    if (Path path = prefix / libraries / file; access(path.c_str(), F_OK) == 0) return path;
  }
  return fail(fmt::format("--stock needs {}: build or install it with this command",
                          (prefix / "lib" / file).string()));
}

// A link, since LD_PRELOAD cannot name a path that has a space or a colon.
Path library_link(const Lab& lab) { return lab.folder() / "stock-buffers.so"; }

Path limit_file(const Lab& lab) { return lab.folder() / "buffer-limit"; }

}  // namespace

Result<> prepare_stock_hosts(const Lab& lab) {
  const auto library = find_stock_buffers_library();
  if (!library) return fail(library.error().message);
  if (symlink(library->c_str(), library_link(lab).c_str()) != 0)
    return fail_with_errno("cannot create " + library_link(lab).string());
  for (int host = 1; host <= lab.topology().hosts; ++host) {
    const Words tcp_buffers = {"ipv4/tcp_rmem=4096 131072 6291456", "ipv4/tcp_wmem=4096 16384 4194304"};
    if (auto set = set_sysctls_in(lab.namespace_of(host_name(host)), tcp_buffers); !set) return set;
  }
  return write_file(limit_file(lab), fmt::format("{}\n", SPINDRIFT_STOCK_BUFFER_LIMIT_BYTES));
}

Result<> apply_stock_limits(const Lab& lab, Environment& environment) {
  for (const char* limit : {"/proc/sys/net/core/rmem_max", "/proc/sys/net/core/wmem_max"}) {
    // Older kernels do not show these inside a namespace.
    if (mount(limit_file(lab).c_str(), limit, nullptr, MS_BIND, nullptr) != 0 && errno != ENOENT)
      return fail_with_errno(fmt::format("cannot mount the lab's {}", limit));
  }
  Words preloaded = split(value_of(environment, "LD_PRELOAD"), ':');
  if (!contains(preloaded, library_link(lab).string())) preloaded.push_back(library_link(lab));
  environment["LD_PRELOAD"] = join(preloaded, ":");
  return {};
}

}  // namespace spindrift::cli
