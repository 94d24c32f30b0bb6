#include "cli/bench/control_channel.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>

#include "io/clock.h"

namespace spindrift::cli::bench {

void ControlChannel::send(const Words& words) {
  const std::string line = join(words, " ") + "\n";
  if (::send(fd(), line.data(), line.size(), MSG_NOSIGNAL | MSG_DONTWAIT) != std::ssize(line)) throw Closed();
}

std::optional<Words> ControlChannel::receive(Nanos deadline) {
  constexpr std::size_t kLongestLineBytes = 4096;
  while (!mentions(received_, "\n")) {
    if (received_.size() >= kLongestLineBytes) throw BenchError("a line of the other end is too long");
    if (!wait_for(fd(), POLLIN, deadline)) return std::nullopt;
    std::array<char, kLongestLineBytes> block{};
    const ssize_t bytes = recv(fd(), block.data(), block.size(), MSG_DONTWAIT);
    if (bytes == 0 || (bytes < 0 && errno != EAGAIN)) throw Closed();
    received_.append(block.data(), std::max<ssize_t>(bytes, 0));
  }
  const std::size_t end = received_.find('\n');
  Words words = split(received_.substr(0, end), ' ');
  received_.erase(0, end + 1);
  return words;
}

bool wait_for(int descriptor, short events, Nanos deadline) {
  for (pollfd wait{descriptor, events};;) {
    const timespec pause = io::to_timespec(std::max<Nanos>(deadline - io::now(), 0));
    const int ready = ppoll(&wait, 1, &pause, nullptr);
    if (ready >= 0 || errno != EINTR) return ready > 0;
  }
}

}  // namespace spindrift::cli::bench
