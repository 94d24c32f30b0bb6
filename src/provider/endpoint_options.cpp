// fi_getopt, fi_setopt, and an endpoint's default flags.

#include <rdma/fi_ext.h>

#include <cstring>
#include <optional>
#include <utility>
#include <variant>

#include "provider/basic_endpoint.h"

namespace spindrift::provider {
namespace {

// Options that came after the headers that we build with.
enum LaterOption : int {
  kCudaApiPermitted = 10,
  kSharedMemoryPermitted,
  kMaxUntaggedSize,
  kMaxTaggedSize,
  kMaxRmaSize,
  kMaxAtomicSize,
  kInjectUntaggedSize,
  kInjectTaggedSize,
  kInjectRmaSize,
  kInjectAtomicSize,

  kEfaEmulatedRead = FI_OPT_EFA_RNR_RETRY + 1,
  kEfaEmulatedWrite,
  kEfaEmulatedAtomics,
  kEfaUseDeviceRdma,
  kEfaMessagesInAlignedOrder,
  kEfaWritesInAlignedOrder,
  kEfaHomogeneousPeers,
  kEfaUnsolicitedWrites,
};

using OptionValue = std::variant<bool, int, std::size_t>;

// Of the options that say how we work, which no setting changes.
std::optional<OptionValue> fixed_value(int option) {
  constexpr std::size_t kRetriesForEver = 7;
  switch (option) {
    case kCudaApiPermitted:  // device memory is copied through it
    case kEfaEmulatedRead:   // the target's processor does the work
    case kEfaEmulatedWrite:
    case kEfaEmulatedAtomics:
    case kEfaUnsolicitedWrites:  // remote CQ data uses up no receive
      return true;
    case kEfaUseDeviceRdma:
    case kEfaMessagesInAlignedOrder:
    case kEfaWritesInAlignedOrder:
    case kEfaHomogeneousPeers:
      return false;
    case FI_OPT_EFA_RNR_RETRY:
      return kRetriesForEver;
    case FI_OPT_FI_HMEM_P2P:
      return int{FI_HMEM_P2P_DISABLED};
    default:
      return std::nullopt;
  }
}

ByteView bytes_of(const OptionValue& value) {
  return std::visit([](const auto& held) -> ByteView { return std::as_bytes(std::span(&held, 1)); }, value);
}

int set_fixed_option(int option, const OptionValue& fixed, ByteView given) {
  if (given.size() != bytes_of(fixed).size()) return -FI_EINVAL;
  // These two promise or permit something, and demand nothing.
  if (option == kEfaHomogeneousPeers) return 0;
  if (option == FI_OPT_FI_HMEM_P2P)
    return ByteReader(given).read<int>() == FI_HMEM_P2P_REQUIRED ? -FI_EOPNOTSUPP : 0;
  return std::ranges::equal(given, bytes_of(fixed)) ? 0 : -FI_EOPNOTSUPP;
}

}  // namespace

int BasicEndpoint::control_op_flags(int command, std::uint64_t& flags) {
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

std::optional<std::size_t> BasicEndpoint::size_limit(int option) const {
  const Limits most = limits();
  switch (option) {
    case kMaxUntaggedSize:
      return most.untagged_bytes;
    case kMaxTaggedSize:
    case kMaxRmaSize:
      return most.other_bytes;
    case kInjectUntaggedSize:
      return most.inject_bytes;
    case kInjectTaggedSize:
    case kInjectRmaSize:
      return std::min(most.inject_bytes, most.other_bytes);
    case kMaxAtomicSize:
    case kInjectAtomicSize:
      return most.atomic_bytes;
    default:
      return std::nullopt;
  }
}

int BasicEndpoint::get_option(int level, int name, void* value, std::size_t* size) {
  std::optional<OptionValue> answer = fixed_value(name);
  if (const auto bytes = name == FI_OPT_MIN_MULTI_RECV ? min_multi_receive_bytes_ : size_limit(name))
    answer = *bytes;
  if (level != FI_OPT_ENDPOINT || !answer) return -FI_ENOPROTOOPT;
  const ByteView bytes = bytes_of(*answer);
  if (std::exchange(*size, bytes.size()) < bytes.size()) return -FI_ETOOSMALL;
  std::memcpy(value, bytes.data(), bytes.size());
  return 0;
}

int BasicEndpoint::set_option(int level, int name, const void* value, std::size_t size) {
  if (level != FI_OPT_ENDPOINT) return -FI_ENOPROTOOPT;
  if (const std::optional<OptionValue> fixed = fixed_value(name))
    return set_fixed_option(name, *fixed, {static_cast<const std::byte*>(value), size});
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
