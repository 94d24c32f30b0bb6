#include "shm/peer_memory.h"

#include <array>
#include <cerrno>

namespace spindrift::shm {

std::size_t gather(const link::Payload& payload, std::span<iovec> iovs) {
  std::size_t count = 0;
  payload.for_each_piece([&](ByteSpan piece) { iovs[count++] = {piece.data(), piece.size()}; });
  return count;
}

int PeerMemory::read(const link::Payload& source, const link::Payload& destination) const {
  std::array<iovec, link::kMaxIovs + 1> local;
  std::array<iovec, link::kMaxIovs + 1> remote;
  std::size_t local_count = gather(destination, local);
  std::size_t remote_count = gather(source, remote);

  // One call reads one address space, so the witness vouches for the bytes before it.
  std::uint64_t found = ~witness_.value;
  local[local_count++] = {&found, sizeof(found)};
  remote[remote_count++] = {reinterpret_cast<void*>(witness_.address), sizeof(found)};

  const ssize_t bytes = process_vm_readv(pid_, local.data(), local_count, remote.data(), remote_count, 0);
  if (bytes < 0) return errno;
  if (static_cast<std::uint64_t>(bytes) != destination.size() + sizeof(found)) return EFAULT;
  return found == witness_.value ? 0 : ESRCH;
}

}  // namespace spindrift::shm
