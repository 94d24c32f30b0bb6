// fi_atomic(3). Its lengths are in elements, and the message layer's are in bytes.

#include <algorithm>
#include <array>
#include <span>

#include "message/atomic_ops.h"
#include "provider/calls.h"
#include "provider/endpoint.h"

namespace spindrift::provider {
namespace {

using message::AtomicOp;
using message::AtomicType;

// Local buffers, with their descriptors if the application gave any.
struct Elements : std::span<const fi_ioc> {
  Elements() = default;
  Elements(const fi_ioc* pieces, std::size_t count, void* const* given)
      : span(pieces, count), descriptors(given) {}

  void* const* descriptors = nullptr;
};

// Both enumerations have libfabric's numbers.
static_assert(int{FI_LONG_DOUBLE_COMPLEX} == static_cast<int>(AtomicType::kLongDoubleComplex) &&
              int{FI_UINT128} == static_cast<int>(AtomicType::kUint128) &&
              int{FI_ATOMIC_READ} == static_cast<int>(AtomicOp::kRead) &&
              int{FI_MSWAP} == static_cast<int>(AtomicOp::kMaskedSwap));

// The three families of calls, as fi_query_atomic() names them.
constexpr std::uint64_t kPlainAtomic = 0;

// The size of an element; zero when the family has no such operation on the type.
std::size_t element_bytes(std::uint64_t family, fi_datatype type, fi_op op) {
  if (static_cast<unsigned>(type) > FI_UINT128 || static_cast<unsigned>(op) > FI_MSWAP) return 0;
  const auto our_type = static_cast<AtomicType>(type);
  const auto our_op = static_cast<AtomicOp>(op);
  const bool in_family = message::takes_compare(our_op) == (family == FI_COMPARE_ATOMIC) &&
                         (op != FI_ATOMIC_READ || family == FI_FETCH_ATOMIC);
  return in_family && message::atomic_valid(our_type, our_op) ? message::size_of(our_type) : 0;
}

struct AtomicCall {
  std::uint64_t family = kPlainAtomic;
  fi_datatype type{};
  fi_op op{};
  Elements operands;
  Elements compares;
  Elements results;
};

// Saturates just past the limit, so that no product overflows.
template <typename Piece>
std::size_t count_elements(std::span<const Piece> pieces) {
  std::size_t count = 0;
  for (const Piece& piece : pieces) count += std::min(piece.count, message::kMaxAtomicBytes + 1);
  return count;
}

// What the target will hold, which a read has no operands to tell.
std::size_t count_elements(const AtomicCall& call) {
  return count_elements(call.op == FI_ATOMIC_READ ? call.results : call.operands);
}

using LocalIovs = std::array<iovec, link::kMaxIovs>;

std::span<const iovec> in_bytes(Elements elements, std::size_t size, LocalIovs& storage) {
  std::ranges::transform(elements, storage.begin(), [&](const fi_ioc& piece) {
    return iovec{piece.addr, piece.count * size};
  });
  return {storage.data(), elements.size()};
}

ssize_t post_atomic(Endpoint& endpoint, AtomicCall call, std::span<const fi_rma_ioc> targets,
                    const Transfer& transfer) {
  const std::size_t size = element_bytes(call.family, call.type, call.op);
  if (size == 0) return -FI_EOPNOTSUPP;
  if (call.op == FI_ATOMIC_READ) call.operands = {};
  if (std::max({call.operands.size(), call.compares.size(), call.results.size()}) > link::kMaxIovs ||
      targets.size() > message::kMaxRemoteIovs) {
    return -FI_EINVAL;
  }
  for (const Elements& local : {call.operands, call.compares, call.results}) {
    if (endpoint.names_device_memory(local.descriptors, local.size()))
      return refuse(-FI_EOPNOTSUPP, "atomics take no device memory");
  }
  const std::size_t count = count_elements(call);
  if (count * size > message::kMaxAtomicBytes) return -FI_EMSGSIZE;
  if (count == 0 || count_elements(targets) != count ||
      (call.family != kPlainAtomic && count_elements(call.results) != count) ||
      (call.family == FI_COMPARE_ATOMIC && count_elements(call.compares) != count)) {
    return -FI_EINVAL;
  }

  std::array<LocalIovs, 3> iovs;
  std::array<message::RemoteRange, message::kMaxRemoteIovs> ranges;
  std::ranges::transform(targets, ranges.begin(), [&](const fi_rma_ioc& target) {
    return message::RemoteRange{.key = target.key, .address = target.addr, .bytes = target.count * size};
  });
  message::AtomicRequest request;
  request.iovs = in_bytes(call.operands, size, iovs[0]);
  request.compare = in_bytes(call.compares, size, iovs[1]);
  request.result = in_bytes(call.results, size, iovs[2]);
  request.remote = {ranges.data(), targets.size()};
  request.type = static_cast<AtomicType>(call.type);
  request.op = static_cast<AtomicOp>(call.op);
  const std::uint64_t kind = FI_ATOMIC | (call.family == kPlainAtomic ? FI_WRITE : FI_READ);
  return endpoint.transmit<&message::Messenger::atomic>(request, kind, transfer);
}

ssize_t post_atomic_at(Endpoint& endpoint, const AtomicCall& call, std::uint64_t address, std::uint64_t key,
                       const Transfer& transfer) {
  const fi_rma_ioc target{.addr = address, .count = count_elements(call), .key = key};
  return post_atomic(endpoint, call, {&target, 1}, transfer);
}

ssize_t post_atomic_message(Endpoint& endpoint, std::uint64_t family, const fi_msg_atomic& call,
                            Elements compares, Elements results, std::uint64_t flags) {
  return post_atomic(
      endpoint,
      {family, call.datatype, call.op, {call.msg_iov, call.iov_count, call.desc}, compares, results},
      {call.rma_iov, call.rma_iov_count},
      {call.addr, call.context, endpoint.transmit_flags(flags), call.data});
}

// It lasts for the call that it is made in.
class OneArray {
 public:
  OneArray(const void* buffer, std::size_t count, void* descriptor)
      : piece_{const_cast<void*>(buffer), count}, descriptor_(descriptor) {}

  Elements elements() const { return {&piece_, 1, &descriptor_}; }

 private:
  fi_ioc piece_;
  void* descriptor_;
};

ssize_t plain_atomic(Endpoint& endpoint, const void* buffer, std::size_t count, void* descriptor,
                     fi_addr_t peer, std::uint64_t address, std::uint64_t key, fi_datatype type, fi_op op,
                     void* context) {
  return post_atomic_at(endpoint, {kPlainAtomic, type, op, OneArray(buffer, count, descriptor).elements()},
                        address, key, {peer, context, endpoint.transmit_flags()});
}

ssize_t plain_atomicv(Endpoint& endpoint, const fi_ioc* operands, void** descriptors, std::size_t count,
                      fi_addr_t peer, std::uint64_t address, std::uint64_t key, fi_datatype type, fi_op op,
                      void* context) {
  return post_atomic_at(endpoint, {kPlainAtomic, type, op, {operands, count, descriptors}}, address, key,
                        {peer, context, endpoint.transmit_flags()});
}

ssize_t plain_atomicmsg(Endpoint& endpoint, const fi_msg_atomic* call, std::uint64_t flags) {
  return post_atomic_message(endpoint, kPlainAtomic, *call, {}, {}, flags);
}

ssize_t inject_atomic(Endpoint& endpoint, const void* buffer, std::size_t count, fi_addr_t peer,
                      std::uint64_t address, std::uint64_t key, fi_datatype type, fi_op op) {
  return post_atomic_at(endpoint, {kPlainAtomic, type, op, OneArray(buffer, count, nullptr).elements()},
                        address, key, {peer, nullptr, endpoint.inject_flags()});
}

ssize_t fetch_atomic(Endpoint& endpoint, const void* buffer, std::size_t count, void* descriptor,
                     void* result, void* result_descriptor, fi_addr_t peer, std::uint64_t address,
                     std::uint64_t key, fi_datatype type, fi_op op, void* context) {
  return post_atomic_at(endpoint,
                        {FI_FETCH_ATOMIC,
                         type,
                         op,
                         OneArray(buffer, count, descriptor).elements(),
                         {},
                         OneArray(result, count, result_descriptor).elements()},
                        address, key, {peer, context, endpoint.transmit_flags()});
}

ssize_t fetch_atomicv(Endpoint& endpoint, const fi_ioc* operands, void** descriptors, std::size_t count,
                      fi_ioc* results, void** result_descriptors, std::size_t result_count, fi_addr_t peer,
                      std::uint64_t address, std::uint64_t key, fi_datatype type, fi_op op, void* context) {
  return post_atomic_at(endpoint,
                        {FI_FETCH_ATOMIC,
                         type,
                         op,
                         {operands, count, descriptors},
                         {},
                         {results, result_count, result_descriptors}},
                        address, key, {peer, context, endpoint.transmit_flags()});
}

ssize_t fetch_atomicmsg(Endpoint& endpoint, const fi_msg_atomic* call, fi_ioc* results,
                        void** result_descriptors, std::size_t result_count, std::uint64_t flags) {
  return post_atomic_message(endpoint, FI_FETCH_ATOMIC, *call, {},
                             {results, result_count, result_descriptors}, flags);
}

ssize_t compare_atomic(Endpoint& endpoint, const void* buffer, std::size_t count, void* descriptor,
                       const void* compare, void* compare_descriptor, void* result, void* result_descriptor,
                       fi_addr_t peer, std::uint64_t address, std::uint64_t key, fi_datatype type, fi_op op,
                       void* context) {
  return post_atomic_at(endpoint,
                        {FI_COMPARE_ATOMIC, type, op, OneArray(buffer, count, descriptor).elements(),
                         OneArray(compare, count, compare_descriptor).elements(),
                         OneArray(result, count, result_descriptor).elements()},
                        address, key, {peer, context, endpoint.transmit_flags()});
}

ssize_t compare_atomicv(Endpoint& endpoint, const fi_ioc* operands, void** descriptors, std::size_t count,
                        const fi_ioc* compares, void** compare_descriptors, std::size_t compare_count,
                        fi_ioc* results, void** result_descriptors, std::size_t result_count, fi_addr_t peer,
                        std::uint64_t address, std::uint64_t key, fi_datatype type, fi_op op, void* context) {
  return post_atomic_at(endpoint,
                        {FI_COMPARE_ATOMIC,
                         type,
                         op,
                         {operands, count, descriptors},
                         {compares, compare_count, compare_descriptors},
                         {results, result_count, result_descriptors}},
                        address, key, {peer, context, endpoint.transmit_flags()});
}

ssize_t compare_atomicmsg(Endpoint& endpoint, const fi_msg_atomic* call, const fi_ioc* compares,
                          void** compare_descriptors, std::size_t compare_count, fi_ioc* results,
                          void** result_descriptors, std::size_t result_count, std::uint64_t flags) {
  return post_atomic_message(endpoint, FI_COMPARE_ATOMIC, *call,
                             {compares, compare_count, compare_descriptors},
                             {results, result_count, result_descriptors}, flags);
}

template <std::uint64_t kFamily>
int check_atomic(fid_ep* /*endpoint*/, fi_datatype type, fi_op op, std::size_t* count) {
  fi_atomic_attr attributes{};
  const int error = query_atomic(nullptr, type, op, &attributes, kFamily);
  if (error == 0 && count != nullptr) *count = attributes.count;
  return error;
}

}  // namespace

int query_atomic(fid_domain* /*domain*/, fi_datatype type, fi_op op, fi_atomic_attr* attributes,
                 std::uint64_t flags) {
  if ((flags & (FI_TAGGED | FI_HMEM)) != 0) return -FI_EOPNOTSUPP;
  if (flags != kPlainAtomic && flags != FI_FETCH_ATOMIC && flags != FI_COMPARE_ATOMIC) return -FI_EBADFLAGS;
  const std::size_t size = element_bytes(flags, type, op);
  if (size == 0) return -FI_EOPNOTSUPP;
  if (attributes != nullptr) *attributes = {.count = message::kMaxAtomicBytes / size, .size = size};
  return 0;
}

fi_ops_atomic atomic_calls = {.size = sizeof(fi_ops_atomic),
                              .write = entry<&plain_atomic>,
                              .writev = entry<&plain_atomicv>,
                              .writemsg = entry<&plain_atomicmsg>,
                              .inject = entry<&inject_atomic>,
                              .readwrite = entry<&fetch_atomic>,
                              .readwritev = entry<&fetch_atomicv>,
                              .readwritemsg = entry<&fetch_atomicmsg>,
                              .compwrite = entry<&compare_atomic>,
                              .compwritev = entry<&compare_atomicv>,
                              .compwritemsg = entry<&compare_atomicmsg>,
                              .writevalid = check_atomic<kPlainAtomic>,
                              .readwritevalid = check_atomic<FI_FETCH_ATOMIC>,
                              .compwritevalid = check_atomic<FI_COMPARE_ATOMIC>};

}  // namespace spindrift::provider
