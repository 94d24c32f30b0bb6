#pragma once

// What the provider offers. docs/libfabric.md explains it.

#include <rdma/fabric.h>

#include <cstddef>
#include <cstdint>

namespace spindrift::provider {

inline constexpr std::uint64_t kMessageCaps = FI_MSG | FI_TAGGED;
inline constexpr std::uint64_t kMemoryCaps = FI_RMA | FI_ATOMIC;
inline constexpr std::uint64_t kMessageDirections = FI_SEND | FI_RECV;
inline constexpr std::uint64_t kMemoryDirections = FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;

inline constexpr std::uint64_t kDomainCaps = FI_LOCAL_COMM | FI_REMOTE_COMM;
inline constexpr std::uint64_t kTransmitCaps =
    kMessageCaps | kMemoryCaps | FI_SEND | FI_READ | FI_WRITE | FI_FENCE;
inline constexpr std::uint64_t kReceiveCaps = kMessageCaps | kMemoryCaps | FI_RECV | FI_REMOTE_READ |
                                              FI_REMOTE_WRITE | FI_DIRECTED_RECV | FI_MULTI_RECV | FI_SOURCE |
                                              FI_RMA_EVENT;
inline constexpr std::uint64_t kAllCaps = kDomainCaps | kTransmitCaps | kReceiveCaps;

// Granted only on request, and never with FI_ATOMIC: the MPIs then do their atomics on device memory another
// way.
inline constexpr std::uint64_t kDeviceCaps = FI_HMEM;
inline constexpr std::uint64_t kDatagramCaps = kDomainCaps | FI_MSG | kMessageDirections | FI_SOURCE;

inline constexpr std::uint64_t kCompletionLevels =
    FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE;
inline constexpr std::uint64_t kTransmitOpFlags = FI_COMPLETION | FI_INJECT | kCompletionLevels;
inline constexpr std::uint64_t kReceiveOpFlags = FI_COMPLETION | FI_MULTI_RECV;
inline constexpr std::uint64_t kDatagramTransmitOpFlags =
    FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE;

inline constexpr std::uint64_t kMessageOrder =
    FI_ORDER_SAS | FI_ORDER_RAR | FI_ORDER_RAW | FI_ORDER_WAR | FI_ORDER_WAW | FI_ORDER_RMA_RAR |
    FI_ORDER_RMA_RAW | FI_ORDER_RMA_WAR | FI_ORDER_RMA_WAW | FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW |
    FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW;

// FI_MR_BASIC and FI_MR_SCALABLE, which old applications still ask for and libfabric 2 warns of.
inline constexpr int kBasicMrMode = 1;
inline constexpr int kScalableMrMode = 2;

inline constexpr std::uint32_t kProtocol = 0x8053'5244;  // the bit for a provider's own, and "SRD"
inline constexpr std::size_t kMaxMessageBytes = SIZE_MAX;
inline constexpr std::size_t kQueueDepth = 65536;
inline constexpr std::size_t kMaxObjects = 65536;  // nominal: memory and descriptors are the only limits
inline constexpr std::size_t kMaxErrorBytes = 256;

// Before it, memory registration had two named modes and error entries had no size. Intel MPI passes zero for
// a version that it does not state.
constexpr bool is_before_api_1_5(std::uint32_t version) { return version != 0 && version < FI_VERSION(1, 5); }

constexpr bool knows_device_memory(std::uint32_t version) { return version >= FI_VERSION(1, 9); }

// An application that names no class of operation, or no direction, gets them all.
constexpr std::uint64_t with_implied_caps(std::uint64_t caps) {
  if (caps == 0) return kAllCaps;
  if ((caps & (kMessageCaps | kMemoryCaps)) == 0)
    caps |= kMessageCaps | ((caps & kDeviceCaps) != 0 ? FI_RMA : kMemoryCaps);
  if ((caps & kMessageCaps) != 0 && (caps & kMessageDirections) == 0) caps |= kMessageDirections;
  if ((caps & kMemoryCaps) != 0 && (caps & kMemoryDirections) == 0) caps |= kMemoryDirections;
  return caps;
}

}  // namespace spindrift::provider
