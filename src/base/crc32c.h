#pragma once

#include <cstdint>

#include "base/bytes.h"

namespace spindrift {

// The Castagnoli checksum, as in iSCSI. It uses the processor's instruction where there is one.
std::uint32_t crc32c(ByteView bytes);
std::uint32_t crc32c_by_table(ByteView bytes);

}  // namespace spindrift
