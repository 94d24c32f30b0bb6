#include "io/xdp/shared_filter.h"

#include <fmt/format.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>

#include <cerrno>
#include <cstring>
#include <optional>
#include <system_error>

#include "base/signals_blocked.h"
#include "io/xdp/lease.h"

namespace spindrift::io::xdp {
namespace {

constexpr int kJoinTimeoutS = 10;
constexpr const char* kProgramLease = "program";

// One byte, which says whether the program is generic, and the descriptors.
struct Handover {
  using Descriptors = std::array<int, 4>;

  Handover() = default;
  Handover(const Handover&) = delete;

  std::uint8_t generic = 0;
  iovec piece{&generic, 1};
  alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof(Descriptors))> control{};
  msghdr message{
      .msg_iov = &piece, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
};

std::optional<ucred> stranger_at(const PrivateDescriptor& socket) {
  ucred other{.uid = static_cast<uid_t>(-1)};
  socklen_t size = sizeof(other);
  getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &other, &size);
  return other.uid == geteuid() ? std::nullopt : std::optional(other);
}

// Null when the holders have gone meanwhile, or do not answer.
std::unique_ptr<SharedFilter> await_handover(const PrivateDescriptor& holder) {
  pollfd answer{.fd = holder.get(), .events = POLLIN};
  while (poll(&answer, 1, 1000 * kJoinTimeoutS) < 0 && errno == EINTR) continue;
  Handover handover;
  if (recvmsg(holder.get(), &handover.message, MSG_CMSG_CLOEXEC) != 1) return nullptr;
  const cmsghdr* rights = CMSG_FIRSTHDR(&handover.message);
  if (rights == nullptr) return nullptr;
  Handover::Descriptors numbers{-1, -1, -1, -1};  // fewer come when descriptors run out
  std::memcpy(numbers.data(), CMSG_DATA(rights), rights->cmsg_len - CMSG_LEN(0));
  const auto own = [](int number) { return PrivateDescriptor([&] { return number; }); };
  auto shared = std::make_unique<SharedFilter>(
      Filter{own(numbers[0]), own(numbers[1]), own(numbers[2]), handover.generic != 0}, own(numbers[3]));
  return numbers.back() < 0 ? nullptr : std::move(shared);
}

Result<std::unique_ptr<SharedFilter>> attach_or_receive(const Interface& interface, std::size_t queues,
                                                        const Bypass::Options& options) {
  for (const RetryTimer retries(kJoinTimeoutS * kSecond);;) {
    PrivateDescriptor listener = take_lease(interface.index, kProgramLease);
    if (listener.valid() && listen(listener.get(), SOMAXCONN) == 0) {
      std::string note;
      return Filter::attach(interface, queues, options.mode, note).map([&](Filter filter) {
        if (!note.empty())
          options.warn(fmt::format("{} is in AF_XDP's slow generic mode: {}", interface.name, note));
        return std::make_unique<SharedFilter>(std::move(filter), std::move(listener));
      });
    }
    if (errno != EADDRINUSE) return fail("cannot open a local socket: " + describe_errno(errno));

    if (const PrivateDescriptor holder = call_holder(interface.index, kProgramLease); holder.valid()) {
      if (const auto stranger = stranger_at(holder)) {
        return fail(
            fmt::format("ranks of user {} have AF_XDP on {}, which serves one user at a time; wait for "
                        "them, or choose another interface with FI_SPINDRIFT_IFACE",
                        stranger->uid, interface.name));
      }
      if (auto shared = await_handover(holder)) return shared;
    }
    if (retries.wait()) continue;
    return fail(fmt::format("the ranks that have AF_XDP on {} have not answered in {} s; resume or end them",
                            interface.name, kJoinTimeoutS));
  }
}

}  // namespace

Result<std::unique_ptr<SharedFilter>> SharedFilter::join(const Interface& interface, std::size_t queues,
                                                         const Bypass::Options& options) {
  auto shared = attach_or_receive(interface, queues, options);
  if (!shared) return shared;
  const bool generic = (*shared)->filter().generic;
  if (options.mode != XdpMode::kAuto && generic != (options.mode == XdpMode::kGeneric)) {
    return fail(
        fmt::format("other ranks have attached to {} in {} mode; set FI_SPINDRIFT_XDP_MODE alike for all",
                    interface.name, generic ? "generic" : "the driver's"));
  }
  return (*shared)->start().map([&] { return std::move(*shared); });
}

SharedFilter::SharedFilter(Filter filter, PrivateDescriptor listener)
    : listener_(std::move(listener)), filter_(std::move(filter)) {}

SharedFilter::~SharedFilter() {
  if (!server_) return;
  if (stop_.valid()) {
    eventfd_write(stop_.get(), 1);
    server_->join();
  } else {
    [[maybe_unused]] const std::thread* of_the_parent = server_.release();
  }
}

Result<> SharedFilter::start() {
  stop_ = PrivateDescriptor([] { return eventfd(0, EFD_CLOEXEC); });
  if (!stop_.valid()) return fail("cannot create an event descriptor: " + describe_errno(errno));
  try {
    const AllSignalsBlocked blocked;
    server_ = std::make_unique<std::thread>(&SharedFilter::serve, this);
  } catch (const std::system_error& error) {
    return fail(std::string("cannot start a thread: ") + error.what());
  }
  return {};
}

void SharedFilter::serve() const {
  prctl(PR_SET_NAME, "spindrift-xdp");
  std::array<pollfd, 2> waits{{{stop_.get(), POLLIN}, {listener_.get(), POLLIN}}};
  while (waits[0].revents == 0) {
    const PrivateDescriptor newcomer(
        [&] { return accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC); });
    const bool out_of_descriptors = !newcomer.valid() && errno != EAGAIN;
    if (newcomer.valid() && !stranger_at(newcomer)) hand_over(newcomer);
    poll(waits.data(), out_of_descriptors ? 1 : 2, out_of_descriptors ? 100 : -1);
  }
}

void SharedFilter::hand_over(const PrivateDescriptor& newcomer) const {
  const Handover::Descriptors numbers{filter_.link.get(), filter_.endpoints.get(), filter_.sockets.get(),
                                      listener_.get()};
  const cmsghdr rights{
      .cmsg_len = CMSG_LEN(sizeof(numbers)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  Handover handover;
  handover.generic = filter_.generic ? 1 : 0;
  std::memcpy(handover.control.data(), &rights, sizeof(rights));
  std::memcpy(handover.control.data() + CMSG_LEN(0), numbers.data(), sizeof(numbers));
  sendmsg(newcomer.get(), &handover.message, MSG_NOSIGNAL);
}

}  // namespace spindrift::io::xdp
