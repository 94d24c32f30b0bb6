#pragma once

#include <cstddef>

#include "base/bytes.h"
#include "message/requests.h"

namespace spindrift::message {

// False too for numbers that name no type or operation.
bool atomic_valid(AtomicType type, AtomicOp op);

// Of one element. The type must exist.
std::size_t size_of(AtomicType type);

constexpr bool takes_operand(AtomicOp op) { return op != AtomicOp::kRead; }
constexpr bool takes_compare(AtomicOp op) { return op >= AtomicOp::kSwapIfEqual; }
constexpr std::size_t argument_arrays(AtomicOp op) {
  return takes_compare(op) ? 2 : takes_operand(op) ? 1 : 0;
}

// Applies a valid operation to each element of `target`, which holds whole elements. The other arrays are as
// long, and no array need be aligned. Those that the operation does not take may be null, as may
// `old_values`.
void apply_atomic(AtomicType type, AtomicOp op, ByteSpan target, const std::byte* operands,
                  const std::byte* compares, std::byte* old_values);

}  // namespace spindrift::message
