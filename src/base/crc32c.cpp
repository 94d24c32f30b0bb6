#include "base/crc32c.h"

#include <array>

namespace spindrift {
namespace {

constexpr std::array<std::uint32_t, 256> kCrcOfByte = [] {
  constexpr std::uint32_t kReversedPolynomial = 0x82f63b78;
  std::array<std::uint32_t, 256> table{};
  for (std::uint32_t byte = 0; byte < table.size(); ++byte) {
    std::uint32_t crc = byte;
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc % 2 == 1 ? kReversedPolynomial : 0);
    table[byte] = crc;
  }
  return table;
}();

std::uint32_t extend_by_table(std::uint32_t crc, ByteView bytes) {
  for (const std::byte byte : bytes)
    crc = crc >> 8 ^ kCrcOfByte[(crc ^ std::to_integer<unsigned>(byte)) % 256];
  return crc;
}

#if defined(__x86_64__)
[[gnu::target("sse4.2")]] std::uint32_t crc32c_by_instruction(ByteView bytes) {
  std::uint64_t crc = UINT32_MAX;
  ByteReader reader(bytes);
  while (reader.rest().size() >= 8) crc = __builtin_ia32_crc32di(crc, reader.read<std::uint64_t>());
  return ~extend_by_table(static_cast<std::uint32_t>(crc), reader.rest());
}
#endif

}  // namespace

std::uint32_t crc32c_by_table(ByteView bytes) { return ~extend_by_table(UINT32_MAX, bytes); }

std::uint32_t crc32c(ByteView bytes) {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("sse4.2")) return crc32c_by_instruction(bytes);
#endif
  return crc32c_by_table(bytes);
}

}  // namespace spindrift
