#include "shm/switchboard.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <span>
#include <string>
#include <tuple>
#include <utility>

#include "shm/descriptor_budget.h"
#include "shm/handshake.h"
#include "shm/segment.h"

namespace spindrift::shm {
namespace {

// A channel's tag is its peer, and then its role in the lowest bit.
constexpr std::uint64_t kContactTag = UINT64_MAX;  // the door, a caller or the timer
constexpr std::uint64_t kAlarmTag = UINT64_MAX - 1;

// Edge-triggered, so that contact which has to wait does not keep a sleeper awake.
constexpr std::uint32_t kContactEvents = EPOLLIN | EPOLLET;
constexpr Nanos kRetryNs = 5 * kMillisecond;
constexpr Nanos kMaxHelloDelayNs = 2 * kSecond;

Nanos now() { return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count(); }

bool has_hung_up(int socket) {
  pollfd request{.fd = socket, .events = POLLRDHUP};
  return ::poll(&request, 1, 0) > 0;
}

// Tells those who called too late that this endpoint closed, and did not die.
class Farewell final : public Switchboard::Listener {
  void on_arrival(const Address& /*writer*/, Channel /*channel*/, PeerMemory /*memory*/) override {}
  void on_signal(link::PeerId /*peer*/, Channel::Role /*own_role*/, bool /*hung_up*/) override {}
  void on_reminder() override {}
};

}  // namespace

Switchboard::~Switchboard() {
  if (!door_.valid()) return;
  closing_ = true;
  shutdown(door_.get(), SHUT_RDWR);
  Farewell farewell;
  admit(farewell);
}

Result<> Switchboard::start() {
  Result<> opened = open_descriptors();
  if (opened && !leaves_enough_descriptors(door_.get())) opened = fail(std::string(kFewDescriptorsLeft));
  if (!opened) {
    for (PrivateDescriptor* descriptor : {&door_, &timer_, &alarm_, &epoll_}) *descriptor = {};
  }
  return opened;
}

Result<> Switchboard::open_descriptors() {
  if (getrandom(&witness_, sizeof(witness_), 0) != sizeof(witness_))
    return fail(describe("getrandom", errno));
  epoll_ = PrivateDescriptor([] { return epoll_create1(EPOLL_CLOEXEC); });
  if (!epoll_.valid()) return fail(describe("epoll_create", errno));
  alarm_ = PrivateDescriptor([] { return eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC); });
  if (!alarm_.valid()) return fail(describe("eventfd", errno));
  timer_ = PrivateDescriptor([] { return timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC); });
  if (!timer_.valid()) return fail(describe("timerfd_create", errno));
  if (!subscribe(timer_.get(), kContactEvents, kContactTag) || !subscribe(alarm_.get(), EPOLLIN, kAlarmTag)) {
    return fail(describe("epoll_ctl", errno));
  }
  return open_door();
}

Result<> Switchboard::open_door() {
  auto door = listen_at(own_.locators[0]);
  if (!door) return tl::unexpected(door.error());
  if (!subscribe(door->get(), kContactEvents, kContactTag)) return fail(describe("epoll_ctl", errno));
  door_ = std::move(*door);
  return {};
}

Result<std::optional<Channel>> Switchboard::call(link::PeerId peer, const Address& reader) {
  if (!epoll_.valid()) return std::nullopt;
  auto socket = dial(reader.locators[0]);
  if (!socket) return tl::unexpected(socket.error());
  if (!socket->valid()) return std::nullopt;
  if (!leaves_enough_descriptors(socket->get())) return fail(std::string(kFewDescriptorsLeft));
  auto file = Segment::create_file();
  if (!file) return tl::unexpected(file.error());
  auto segment = Segment::map(file->get());
  if (!segment) return tl::unexpected(segment.error());
  if (!watch(peer, Channel::Role::kWriter, socket->get())) return fail(describe("epoll_ctl", errno));

  UnsentHello unsent{.socket = socket->get(),
                     .hello = {.reader_incarnation = reader.incarnation,
                               .writer = own_,
                               .witness = {reinterpret_cast<std::uintptr_t>(&witness_), witness_}},
                     .file = std::move(*file),
                     .give_up_at = now() + kMaxHelloDelayNs};
  if (!try_greet(unsent)) {
    unsent_.push_back(std::move(unsent));
    set_timer();
  }
  return Channel(Channel::Role::kWriter, std::move(*socket), std::move(*segment));
}

// False when it has to be tried again.
bool Switchboard::try_greet(const UnsentHello& unsent) {
  const int error = send_hello(unsent.socket, unsent.hello, unsent.file.get());
  // A user's descriptors in transit count against RLIMIT_NOFILE, which an all-to-all start can exceed for a
  // moment. That passes as readers poll.
  const bool may_pass = error == ETOOMANYREFS || error == ENOBUFS || error == ENOMEM || error == EAGAIN;
  if (may_pass && now() < unsent.give_up_at) return false;
  if (error == 0) return true;
  if (!has_hung_up(unsent.socket)) context_.tell_of_network(describe("passing a memfd", error));
  shutdown(unsent.socket, SHUT_RDWR);  // as if the reader had declined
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
  if (!epoll_.valid()) return false;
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
    if (now() >= remind_at_) {
      remind_at_ = kNever;
      listener.on_reminder();
    }
    set_timer();
  }
  return count > 0;
}

void Switchboard::admit(Listener& listener) {
  std::vector<Caller> waiting = std::exchange(callers_, {});
  for (Caller& caller : waiting) try_admit(std::move(caller), listener);

  // Asking first, since accept() reports a lack of descriptors even when nobody calls.
  pollfd door{.fd = door_.get(), .events = POLLIN};
  while (door_.valid() && ::poll(&door, 1, 0) != 0) {
    PrivateDescriptor socket(
        [&] { return accept4(door_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC); });
    if (!socket.valid()) {
      if (errno != EAGAIN && errno != EINVAL) decline_all(describe("accept", errno));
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
  const int socket = caller.socket.get();
  // One that has gone cannot send its records again, and needs its descriptor only for a moment.
  if (!closing_ && !leaves_enough_descriptors(socket) && !has_hung_up(socket)) {
    decline(kFewDescriptorsLeft);
    return hang_up(caller.socket);
  }
  const Greeting greeting = receive_hello(socket);
  if (greeting.state == Greeting::State::kNotYet) {
    if (!subscribe(socket, kContactEvents, kContactTag) && errno != EEXIST) {
      return decline(describe("epoll_ctl", errno));
    }
    callers_.push_back(std::move(caller));
    return;
  }

  epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, socket, nullptr);
  if (greeting.state == Greeting::State::kNoDescriptorFree) return decline(describe("recvmsg", EMFILE));
  if (greeting.state == Greeting::State::kInvalid) {
    ++context_.counters.refused_connections;
    return;
  }
  auto segment = Segment::map(greeting.file.get());
  if (!segment) return decline(segment.error().message);
  Channel channel(Channel::Role::kReader, std::move(caller.socket), std::move(*segment));
  if (greeting.hello.reader_incarnation != own_.incarnation) {
    ++context_.counters.refused_connections;
    return channel.close(Life::kAbandoned);  // the endpoint that it wants has gone
  }
  listener.on_arrival(greeting.hello.writer, std::move(channel),
                      PeerMemory(caller.pid, greeting.hello.witness));
}

// Closing the door hangs up on all who wait at it, and takes no descriptor. If it cannot be opened again,
// later callers use the network too.
void Switchboard::decline_all(std::string_view cause) {
  decline(cause);
  hang_up(door_);
  if (!closing_) std::ignore = open_door();
}

void Switchboard::decline(std::string_view cause) {
  ++context_.counters.refused_connections;
  if (!closing_) context_.tell_of_network(cause);
}

void Switchboard::remind_in(Nanos delay_ns) {
  remind_at_ = now() + delay_ns;
  set_timer();
}

void Switchboard::set_timer() {
  const Nanos at = unsent_.empty() ? remind_at_ : std::min(remind_at_, now() + kRetryNs);
  if (at == kNever) return;
  const itimerspec setting{.it_value = {.tv_sec = at / kSecond, .tv_nsec = at % kSecond}};
  timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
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
