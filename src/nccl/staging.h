#pragma once

#include "base/bytes.h"

namespace spindrift::nccl {

// Under LL, NCCL's reader polls a flag in each 8 bytes of a buffer; under LL128, the last 8 of each line,
// which has 128 bytes, or 64 in RCCL. No provider promises the order in which it stores a message, so such
// receives land elsewhere and are copied by this, which stores each word whole, and no flag before its line.
void copy_flags_last(std::byte* to, ByteView from);

}  // namespace spindrift::nccl
