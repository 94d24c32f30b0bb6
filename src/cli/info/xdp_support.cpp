#include "cli/info/xdp_support.h"

#include <linux/genetlink.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <optional>

#include "base/bytes.h"
#include "base/file_descriptor.h"

namespace spindrift::cli::info {
namespace {

// From the kernel's linux/netdev.h, which is newer than the headers that we build with.
constexpr std::array<char, 8> kNetdevFamily = {"netdev"};
constexpr std::uint8_t kNetdevGet = 1;
constexpr std::uint16_t kNetdevIndex = 1;
constexpr std::uint16_t kNetdevXdpFeatures = 3;
constexpr std::uint64_t kXdpRedirects = 1U << 1;
constexpr std::uint64_t kXdpZeroCopy = 1U << 3;

// A generic netlink request with one attribute, and one attribute of its answer. The command has to start
// where libmnl is missing, as in most containers, so it does not link that.
template <typename Answer, typename Value>
std::optional<Answer> ask_kernel(std::uint16_t family, std::uint8_t command, std::uint16_t attribute,
                                 const Value& value, std::uint16_t wanted) {
  const struct {
    nlmsghdr header;
    genlmsghdr generic;
    nlattr attribute;
    Value value;
  } request{{.nlmsg_len = sizeof(request), .nlmsg_type = family, .nlmsg_flags = NLM_F_REQUEST},
            {.cmd = command, .version = 1},
            {.nla_len = sizeof(nlattr) + sizeof(Value), .nla_type = attribute},
            value};
  const FileDescriptor kernel(socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_GENERIC));
  if (send(kernel.get(), &request, sizeof(request), 0) < 0) return std::nullopt;
  std::array<std::byte, 8 * kKiB> buffer{};
  const ssize_t bytes = recv(kernel.get(), buffer.data(), buffer.size(), 0);
  if (bytes < 0) return std::nullopt;

  ByteReader answer(ByteView(buffer).first(bytes));
  if (answer.read<nlmsghdr>().nlmsg_type != family) return std::nullopt;
  answer.read<genlmsghdr>();
  for (auto next = answer.read<nlattr>(); next.nla_len >= sizeof(next); next = answer.read<nlattr>()) {
    if (next.nla_type == wanted) return answer.read<Answer>();
    answer.take(NLA_ALIGN(next.nla_len) - sizeof(next));
  }
  return std::nullopt;
}

}  // namespace

XdpSupport xdp_support_of(unsigned interface_index) {
  // Without privilege the socket is refused too, but for another reason.
  static const bool kernel_has_it =
      FileDescriptor(socket(AF_XDP, SOCK_RAW | SOCK_CLOEXEC, 0)).valid() || errno != EAFNOSUPPORT;
  static const auto family = ask_kernel<std::uint16_t>(
      GENL_ID_CTRL, CTRL_CMD_GETFAMILY, CTRL_ATTR_FAMILY_NAME, kNetdevFamily, CTRL_ATTR_FAMILY_ID);
  if (!kernel_has_it) return XdpSupport::kNone;
  if (!family) return XdpSupport::kUnknown;
  const auto features =
      ask_kernel<std::uint64_t>(*family, kNetdevGet, kNetdevIndex, interface_index, kNetdevXdpFeatures);
  if (!features) return XdpSupport::kUnknown;
  if ((*features & kXdpZeroCopy) != 0) return XdpSupport::kZeroCopy;
  return (*features & kXdpRedirects) != 0 ? XdpSupport::kCopy : XdpSupport::kGeneric;
}

std::string_view name_of(XdpSupport support) {
  static constexpr std::array kNames = {"none", "unknown", "generic", "copy", "zero-copy"};
  return kNames[static_cast<std::size_t>(support)];
}

}  // namespace spindrift::cli::info
