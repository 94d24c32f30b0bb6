#include "runtime/identity.h"

#include <fmt/format.h>
#include <sys/random.h>
#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <string>

#include "base/random.h"
#include "io/udp/socket.h"

namespace spindrift::runtime {

Result<std::uint64_t> random_word() {
  std::uint64_t word = 0;
  while (getrandom(&word, sizeof(word), 0) != sizeof(word)) {
    if (errno != EINTR) return fail("cannot get random bytes from the kernel: " + io::describe_errno(errno));
  }
  return word;
}

std::uint32_t host_hash() {
  struct stat network {};
  stat("/proc/thread-self/ns/net", &network);
  std::array<char, 40> boot_id{};
  if (std::FILE* file = std::fopen("/proc/sys/kernel/random/boot_id", "re")) {
    [[maybe_unused]] const std::size_t bytes = std::fread(boot_id.data(), 1, boot_id.size(), file);
    std::fclose(file);
  }
  std::uint64_t hash = network.st_ino;
  for (const char letter : boot_id) hash = Random(hash + static_cast<unsigned char>(letter)).next();
  return static_cast<std::uint32_t>(hash);
}

Result<> check_reach(const Address& own, const Address& peer) {
  const char* reason = peer.locators.type() != own.locators.type()
                           ? "the address families differ (set FI_SPINDRIFT_IFACE alike on all hosts)"
                       : peer.takes_datagrams != own.takes_datagrams
                           ? "one endpoint is FI_EP_DGRAM and the other FI_EP_RDM"
                           : nullptr;
  if (reason == nullptr) return {};
  return fail(fmt::format("cannot reach {} from {}: {}", to_string(peer.locators[0]),
                          to_string(own.locators[0]), reason));
}

}  // namespace spindrift::runtime
