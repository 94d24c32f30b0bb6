#include "cli/doctor/contact.h"

#include <fmt/format.h>
#include <netdb.h>
#include <poll.h>

#include <algorithm>
#include <cerrno>

#include "io/clock.h"
#include "runtime/identity.h"

namespace spindrift::cli::doctor {
namespace {

constexpr std::size_t kContactPorts = 16;
constexpr Nanos kRepeatAfterNs = 200 * kMillisecond;

Result<Locator> resolve_host(const std::string& host, Locator::Type family) {
  const addrinfo wishes{.ai_socktype = SOCK_DGRAM};
  addrinfo* answers = nullptr;
  if (const int error = getaddrinfo(host.c_str(), nullptr, &wishes, &answers); error != 0)
    return fail(fmt::format("cannot resolve '{}': {}", host, gai_strerror(error)));
  Locator chosen;
  for (const addrinfo* next = answers; next != nullptr && chosen.type != family; next = next->ai_next) {
    const Locator found = io::ip_locator(next->ai_addr).value_or(Locator());
    if (chosen.type == Locator::Type::kNone || found.type == family) chosen = found;
  }
  freeaddrinfo(answers);
  return chosen;
}

// How the first of several TCP connections ends: zero when it is made.
int try_tcp(const Locator& destination) {
  io::SocketAddress address(destination, 0);
  std::vector<FileDescriptor> attempts;
  std::vector<pollfd> waits;
  while (attempts.size() < kContactPorts) {
    const int attempt =
        attempts.emplace_back(socket(address.get()->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0))
            .get();
    if (connect(attempt, address.get(), address.size()) == 0) return 0;
    if (errno != EINPROGRESS) return errno;
    waits.push_back({.fd = attempt, .events = POLLOUT});
  }
  poll(waits.data(), waits.size(), 500);
  int error = ETIMEDOUT;
  socklen_t length = sizeof(error);
  const auto ended = std::ranges::find_if(waits, [](const pollfd& wait) { return wait.revents != 0; });
  if (ended != waits.end()) getsockopt(ended->fd, SOL_SOCKET, SO_ERROR, &error, &length);
  return error;
}

}  // namespace

Result<Contact> Contact::open(const std::string& host, std::uint16_t port, const std::string& token,
                              Locator::Type family, io::PortRange ports) {
  const Result<Locator> listener = resolve_host(host, family);
  if (!listener) return tl::unexpected(listener.error());
  const Result<std::uint64_t> session = runtime::random_word();
  if (!session) return tl::unexpected(session.error());
  Contact contact;
  contact.listener_ = *listener;
  contact.listener_.port = port;
  contact.token_ = token;
  contact.session_ = *session;
  while (contact.sockets_.size() < kContactPorts) {
    Result<ProbeSocket> socket =
        ProbeSocket::open_within({.type = listener->type}, io::receiving_part(ports));
    if (!socket && contact.sockets_.empty()) return tl::unexpected(socket.error());
    if (!socket) break;
    contact.sockets_.push_back(std::move(*socket));
  }
  return contact;
}

void Contact::send_to_all(const Locator& destination, const Message& question) {
  for (const ProbeSocket& socket : sockets_) send_error_ = send_datagram(socket.fd(), destination, question);
}

template <typename Answer, typename Question>
std::optional<Answer> Contact::ask(const Locator& destination, Header header, const Question& question,
                                   Nanos patience_ns) {
  header.session = session_;
  header.number = ++questions_;
  std::vector<int> descriptors(sockets_.size());
  std::ranges::transform(sockets_, descriptors.begin(), &ProbeSocket::fd);
  const Nanos deadline = io::now() + patience_ns;
  for (Nanos repeat_at = 0; io::now() < deadline;) {
    if (io::now() >= repeat_at) {
      send_to_all(destination, encode(header, question, kQuestionBytes));
      repeat_at = io::now() + kRepeatAfterNs;
    }
    wait_for_input(descriptors, std::min(repeat_at, deadline));
    for (const ProbeSocket& socket : sockets_) {
      const Message bytes = socket.receive().value_or(Arrival()).bytes;
      const std::optional<Header> answer = header_of(bytes);
      if (!answer || answer->is_answer == 0 || answer->session != session_ || answer->number != header.number)
        continue;
      last_answer_ = answer->kind;
      if (last_answer_ == ProbeKind::kWrongToken) return std::nullopt;
      if (const auto body = body_of<Answer>(bytes); body && answer->kind == header.kind) return body;
    }
  }
  return std::nullopt;
}

std::optional<Introduction> Contact::greet(const Introduction& ours, Nanos patience_ns) {
  ProbeHello hello{ours};
  store(token_, hello.token);
  return ask<Introduction>(listener_, {.kind = ProbeKind::kHello}, hello, patience_ns);
}

Contact::Silence Contact::explain_silence() const {
  if (last_answer_ == ProbeKind::kWrongToken) return Silence::kWrongToken;
  if (last_answer_ == ProbeKind::kBusy) return Silence::kBusy;
  if (send_error_ == EPERM) return Silence::kBlockedHere;
  switch (try_tcp(listener_)) {
    case 0:
      return Silence::kBlocked;
    case ECONNREFUSED:
      return Silence::kNoListener;
    case ENETUNREACH:
      return Silence::kNoRoute;
    default:
      return Silence::kTotal;
  }
}

std::optional<Tally> Contact::tally(std::size_t rail) {
  return ask<Tally>(listener_, {.kind = ProbeKind::kTally, .rail = static_cast<std::uint8_t>(rail)},
                    std::uint8_t(), 4 * kSecond);
}

bool Contact::answers_at(Locator address) {
  address.port = listener_.port;
  if (address == listener_) return true;
  return address.type == listener_.type &&
         ask<Tally>(address, {.kind = ProbeKind::kTally}, std::uint8_t(), 2 * kRepeatAfterNs).has_value();
}

void Contact::say_goodbye() {
  send_to_all(listener_,
              encode({.session = session_, .kind = ProbeKind::kGoodbye}, std::uint8_t(), kQuestionBytes));
}

}  // namespace spindrift::cli::doctor
