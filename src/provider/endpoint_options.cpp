// fi_getopt, fi_setopt, and an endpoint's default flags.

#include <cstring>
#include <optional>
#include <utility>

#include "provider/endpoint.h"

namespace spindrift::provider {
namespace {

// Options that came after the headers that we build with.
enum LaterOption : int {
  kSharedMemoryPermitted = 11,
  kMaxUntaggedSize,
  kMaxTaggedSize,
  kMaxRmaSize,
  kMaxAtomicSize,
  kInjectUntaggedSize,
  kInjectTaggedSize,
  kInjectRmaSize,
  kInjectAtomicSize,
};

std::optional<std::size_t> size_limit(int option) {
  switch (option) {
    case kMaxUntaggedSize:
    case kMaxTaggedSize:
    case kMaxRmaSize:
      return kMaxMessageBytes;
    case kInjectUntaggedSize:
    case kInjectTaggedSize:
    case kInjectRmaSize:
      return message::kMaxInjectBytes;
    case kMaxAtomicSize:
    case kInjectAtomicSize:
      return message::kMaxAtomicBytes;
    default:
      return std::nullopt;
  }
}

}  // namespace

int Endpoint::control_op_flags(int command, std::uint64_t& flags) {
  const std::uint64_t direction = flags & (FI_TRANSMIT | FI_RECV);
  if (direction != FI_TRANSMIT && direction != FI_RECV) return -FI_EINVAL;
  std::uint64_t& defaults = direction == FI_TRANSMIT ? transmit_defaults_ : receive_defaults_;
  if (command == FI_GETOPSFLAG) {
    flags = defaults;
    return 0;
  }
  if ((flags & ~direction & ~(direction == FI_TRANSMIT ? kTransmitOpFlags : kReceiveOpFlags)) != 0)
    return -FI_EBADFLAGS;
  defaults = flags & ~direction;
  return 0;
}

int Endpoint::get_option(int level, int name, void* value, std::size_t* size) {
  const auto answer = name == FI_OPT_MIN_MULTI_RECV ? min_multi_receive_bytes_ : size_limit(name);
  if (level != FI_OPT_ENDPOINT || !answer) return -FI_ENOPROTOOPT;
  if (std::exchange(*size, sizeof *answer) < sizeof *answer) return -FI_ETOOSMALL;
  std::memcpy(value, &*answer, sizeof *answer);
  return 0;
}

int Endpoint::set_option(int level, int name, const void* value, std::size_t size) {
  if (level != FI_OPT_ENDPOINT) return -FI_ENOPROTOOPT;
  if (name == kSharedMemoryPermitted) {
    if (size != sizeof(bool)) return -FI_EINVAL;
    if (port_) return -FI_EOPBADSTATE;
    settings_.shared_memory = domain_->settings().shared_memory && *static_cast<const bool*>(value);
    return 0;
  }
  const auto limit = name == FI_OPT_MIN_MULTI_RECV ? SIZE_MAX : size_limit(name);
  if (!limit) return -FI_ENOPROTOOPT;
  if (size != sizeof(std::size_t)) return -FI_EINVAL;
  const std::size_t bytes = *static_cast<const std::size_t*>(value);
  if (name == FI_OPT_MIN_MULTI_RECV) min_multi_receive_bytes_ = bytes;
  return bytes <= *limit ? 0 : -FI_EINVAL;  // a lower limit would gain us nothing
}

}  // namespace spindrift::provider
