#include "runtime/identity.h"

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

}  // namespace spindrift::runtime
