#include "shm/switchboard.h"

#include <fmt/format.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <span>
#include <utility>

#include "base/nanos.h"
#include "shm/handshake.h"
#include "shm/segment.h"

namespace spindrift::shm {
namespace {

// A channel's tag is its peer, and then its role in the lowest bit.
constexpr std::uint64_t kContactTag = UINT64_MAX;  // the door, a caller or the retry timer
constexpr std::uint64_t kAlarmTag = UINT64_MAX - 1;

// Edge-triggered, so that contact which has to wait does not keep a sleeper awake.
constexpr std::uint32_t kContactEvents = EPOLLIN | EPOLLET;
constexpr Nanos kRetryNs = 5 * kMillisecond;

// Tells those who called too late that this endpoint closed, and did not die.
class Farewell final : public Switchboard::Listener {
  void on_arrival(const Address& /*writer*/, Channel /*channel*/, PeerMemory /*memory*/) override {}
  void on_signal(link::PeerId /*peer*/, Channel::Role /*own_role*/, bool /*hung_up*/) override {}
};

}  // namespace

Switchboard::~Switchboard() {
  if (!door_.valid()) return;
  shutdown(door_.get(), SHUT_RDWR);
  Farewell farewell;
  admit(farewell);
}

Result<> Switchboard::start() {
  if (getrandom(&witness_, sizeof(witness_), 0) != sizeof(witness_))
    return fail(describe("getrandom", errno));
  epoll_ = PrivateDescriptor([] { return epoll_create1(EPOLL_CLOEXEC); });
  if (!epoll_.valid()) return fail(describe("epoll_create", errno));
  alarm_ = PrivateDescriptor([] { return eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC); });
  if (!alarm_.valid()) return fail(describe("eventfd", errno));
  retry_timer_ =
      PrivateDescriptor([] { return timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC); });
  if (!retry_timer_.valid()) return fail(describe("timerfd_create", errno));

  auto door = listen_at(own_.locators[0]);
  if (!door) return tl::unexpected(door.error());
  door_ = std::move(*door);
  if (!subscribe(door_.get(), kContactEvents, kContactTag) ||
      !subscribe(retry_timer_.get(), kContactEvents, kContactTag) ||
      !subscribe(alarm_.get(), EPOLLIN, kAlarmTag)) {
    return fail(describe("epoll_ctl", errno));
  }
  return {};
}

Result<std::optional<Channel>> Switchboard::call(link::PeerId peer, const Address& reader) {
  auto socket = dial(reader.locators[0]);
  if (!socket) return tl::unexpected(socket.error());
  if (!socket->valid()) return std::nullopt;
  auto file = Segment::create_file();
  if (!file) return tl::unexpected(file.error());
  auto segment = Segment::map(file->get());
  if (!segment) return tl::unexpected(segment.error());
  if (!watch(peer, Channel::Role::kWriter, socket->get())) return fail(describe("epoll_ctl", errno));

  UnsentHello unsent{.socket = socket->get(),
                     .hello = {.reader_incarnation = reader.incarnation,
                               .writer = own_,
                               .witness = {reinterpret_cast<std::uintptr_t>(&witness_), witness_}},
                     .file = std::move(*file)};
  if (!try_greet(unsent)) unsent_.push_back(std::move(unsent));
  return Channel(Channel::Role::kWriter, std::move(*socket), std::move(*segment));
}

std::optional<Channel> Switchboard::dead_end() {
  auto segment = Segment::create_file().and_then([](const auto& file) { return Segment::map(file.get()); });
  if (!segment) return std::nullopt;
  return Channel(Channel::Role::kWriter, {}, std::move(*segment));
}

// False when it has to be tried again.
bool Switchboard::try_greet(const UnsentHello& unsent) {
  const int error = send_hello(unsent.socket, unsent.hello, unsent.file.get());
  // A user's descriptors in transit count against RLIMIT_NOFILE, which an all-to-all start can exceed for a
  // moment. That passes as readers poll.
  if (error == ETOOMANYREFS || error == ENOBUFS || error == ENOMEM || error == EAGAIN) {
    retry_later();
    return false;
  }
  if (error != 0) shutdown(unsent.socket, SHUT_RDWR);  // reported as a hang-up
  return true;
}

bool Switchboard::watch(link::PeerId peer, Channel::Role own_role, int socket) {
  return subscribe(socket, EPOLLIN | EPOLLRDHUP, std::uint64_t{peer} << 1 | static_cast<unsigned>(own_role));
}

void Switchboard::hang_up(PrivateDescriptor& socket) {
  if (!socket.valid()) return;
  std::erase_if(unsent_, [&](const UnsentHello& unsent) { return unsent.socket == socket.get(); });
  // Closing would do neither while a child between vfork and exec has a copy.
  epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, socket.get(), nullptr);
  shutdown(socket.get(), SHUT_RDWR);
  socket = {};
}

bool Switchboard::service(Listener& listener) {
  std::array<epoll_event, 64> events;
  const int count = epoll_wait(epoll_.get(), events.data(), events.size(), 0);
  bool contact = false;
  for (const epoll_event& event : std::span(events).first(std::max(count, 0))) {
    const std::uint64_t tag = event.data.u64;
    if (tag == kAlarmTag) continue;
    const bool hung_up = (event.events & (EPOLLHUP | EPOLLRDHUP | EPOLLERR)) != 0;
    // A peer that hung up may have left its own call at the door.
    contact = contact || hung_up || tag == kContactTag;
    if (tag == kContactTag) continue;
    listener.on_signal(static_cast<link::PeerId>(tag >> 1), static_cast<Channel::Role>(tag & 1), hung_up);
  }
  if (contact) {
    admit(listener);
    std::erase_if(unsent_, [&](const UnsentHello& unsent) { return try_greet(unsent); });
  }
  return count > 0;
}

void Switchboard::admit(Listener& listener) {
  short_of_descriptors_ = false;
  std::vector<Caller> waiting = std::exchange(callers_, {});
  for (Caller& caller : waiting) try_admit(std::move(caller), listener);

  // Asking first, since accept() reports a lack of descriptors even when nobody calls.
  pollfd door{.fd = door_.get(), .events = POLLIN};
  while (!short_of_descriptors_ && ::poll(&door, 1, 0) != 0) {
    PrivateDescriptor socket(
        [&] { return accept4(door_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC); });
    if (!socket.valid()) {
      if (errno != EAGAIN && errno != EINVAL) postpone(describe("accept", errno));
      return;
    }
    if (const std::optional<pid_t> pid = same_user_pid(socket.get())) {
      try_admit({std::move(socket), *pid}, listener);
    } else {
      ++context_.counters.refused_connections;
    }
  }
}

void Switchboard::try_admit(Caller caller, Listener& listener) {
  const Greeting greeting = receive_hello(caller.socket.get());
  if (greeting.state == Greeting::State::kNoDescriptorFree) postpone(describe("recvmsg", EMFILE));
  if (greeting.state == Greeting::State::kNoDescriptorFree || greeting.state == Greeting::State::kNotYet) {
    if (!subscribe(caller.socket.get(), kContactEvents, kContactTag) && errno != EEXIST) retry_later();
    callers_.push_back(std::move(caller));
    return;
  }

  epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, caller.socket.get(), nullptr);
  const bool invited =
      greeting.state == Greeting::State::kReceived && greeting.hello.reader_incarnation == own_.incarnation;
  auto segment = invited ? Segment::map(greeting.file.get()) : fail("");
  if (segment) {
    listener.on_arrival(greeting.hello.writer,
                        Channel(Channel::Role::kReader, std::move(caller.socket), std::move(*segment)),
                        PeerMemory(caller.pid, greeting.hello.witness));
    return;
  }
  ++context_.counters.refused_connections;
  if (invited) {
    context_.tell_once(Notice::kCannotAccept,
                       fmt::format("cannot take the shared memory of {} ({})",
                                   to_string(greeting.hello.writer.locators[0]), segment.error().message));
  }
}

void Switchboard::postpone(std::string_view cause) {
  short_of_descriptors_ = true;
  context_.tell_once(Notice::kContactDelayed,
                     fmt::format("a peer on this host waits until this process can take its call ({}); "
                                 "each such peer needs two descriptors: see ulimit -n",
                                 cause));
  retry_later();
}

void Switchboard::retry_later() {
  const itimerspec delay{.it_value = {.tv_nsec = kRetryNs}};
  timerfd_settime(retry_timer_.get(), 0, &delay, nullptr);
}

void Switchboard::rouse() {
  if (!std::exchange(roused_, true)) eventfd_write(alarm_.get(), 1);
}

void Switchboard::calm() {
  eventfd_t count = 0;
  if (std::exchange(roused_, false)) eventfd_read(alarm_.get(), &count);
}

bool Switchboard::subscribe(int descriptor, std::uint32_t events, std::uint64_t tag) {
  epoll_event event{.events = events, .data = {.u64 = tag}};
  return epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, descriptor, &event) == 0;
}

}  // namespace spindrift::shm
