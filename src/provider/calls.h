#pragma once

// The tables of an endpoint's data calls. Each call builds a request and gives it to the Endpoint.

#include <rdma/fi_atomic.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include <array>
#include <cstdint>

namespace spindrift::provider {

template <typename AnyEndpoint>
fi_ops_msg* untagged_calls();
extern fi_ops_tagged tagged_calls;
extern fi_ops_rma rma_calls;
extern fi_ops_atomic atomic_calls;

inline std::array<iovec, 1> one_buffer(const void* buffer, std::size_t size) {
  return {{{const_cast<void*>(buffer), size}}};
}

int query_atomic(fid_domain* domain, fi_datatype type, fi_op op, fi_atomic_attr* attributes,
                 std::uint64_t flags);

}  // namespace spindrift::provider
