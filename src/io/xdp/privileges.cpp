#include "io/xdp/privileges.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <linux/capability.h>
#include <sys/syscall.h>

#include <array>
#include <cerrno>
#include <vector>

#include "io/udp/socket.h"

namespace spindrift::io::xdp {
namespace {

std::vector<std::string_view> missing_capabilities() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  if (syscall(SYS_capget, &header, sets.data()) != 0) return {};
  const auto has = [&](unsigned bit) { return (sets[bit / 32].effective >> bit % 32 & 1) != 0; };
  std::vector<std::string_view> missing;
  if (!has(CAP_NET_RAW)) missing.emplace_back("CAP_NET_RAW");
  if (!has(CAP_NET_ADMIN)) missing.emplace_back("CAP_NET_ADMIN");
  if (!has(CAP_BPF) && !has(CAP_SYS_ADMIN)) missing.emplace_back("CAP_BPF");
  return missing;
}

}  // namespace

Result<> check_host() {
  if (const auto missing = missing_capabilities(); !missing.empty()) {
    return fail(fmt::format(
        "this process lacks {}; give ranks the ambient capabilities CAP_NET_RAW, CAP_NET_ADMIN and CAP_BPF",
        fmt::join(missing, ", ")));
  }
  const FileDescriptor trial(socket(AF_XDP, SOCK_RAW | SOCK_CLOEXEC, 0));
  if (trial.valid()) return {};
  const int error = errno;
  return fail(
      fmt::format("cannot open an AF_XDP socket: {}; it needs a kernel with CONFIG_XDP_SOCKETS, and a "
                  "sandbox that allows it",
                  describe_errno(error)));
}

}  // namespace spindrift::io::xdp
