#pragma once

// An application in miniature: one endpoint on loopback, in a domain of its own.

#include <gtest/gtest.h>
#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include <array>
#include <chrono>
#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "support/pattern.h"

namespace spindrift::test {

// FI_MR_BASIC and FI_MR_SCALABLE, which libfabric 2 warns of.
inline constexpr int kBasicMrMode = 1;
inline constexpr int kScalableMrMode = 2;

inline constexpr std::uint32_t kApiVersion = FI_VERSION(1, 17);
inline constexpr int kPatienceMs = 20'000;

using Bytes = std::vector<std::byte>;
using Name = std::array<std::byte, 56>;

struct InfoDeleter {
  void operator()(fi_info* info) const { fi_freeinfo(info); }
};
using Info = std::unique_ptr<fi_info, InfoDeleter>;

// Throws unless a libfabric call succeeded, which ends the test.
void must(ssize_t result);

// Null when the provider turns the hints down.
Info get_info(const fi_info* hints, std::uint32_t version = kApiVersion, const char* node = nullptr,
              const char* service = nullptr, std::uint64_t flags = 0);

struct NodeOptions {
  std::uint64_t caps = FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_DIRECTED_RECV | FI_SOURCE | FI_RMA_EVENT;
  int mr_mode = 0;
  fi_cq_format format = FI_CQ_FORMAT_TAGGED;
  std::size_t queue_size = 0;
  std::uint64_t queue_flags = 0;
  std::uint64_t counted = 0;  // the operations that `counter` is bound to
  fi_av_type av_type = FI_AV_TABLE;
  fi_ep_type type = FI_EP_RDM;
  std::uint32_t tclass = FI_TC_UNSPEC;
};

class Node {
 public:
  explicit Node(const NodeOptions& options = {});
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  Name name() const;
  fi_addr_t insert(const Name& peer) const;
  fid_mr* expose(void* memory, std::size_t size, std::uint64_t key,
                 std::uint64_t access = FI_REMOTE_READ | FI_REMOTE_WRITE);
  void close(fid& object);

  // These wait, and throw if something else comes.
  fi_cq_tagged_entry next(fi_addr_t* source = nullptr) const;
  fi_cq_err_entry next_error() const;

  bool idle() const { return fi_cq_read(queue, nullptr, 0) == -FI_EAGAIN; }

  Info info;
  fid_fabric* fabric = nullptr;
  fid_domain* domain = nullptr;
  fid_av* addresses = nullptr;
  fid_cq* queue = nullptr;
  fid_cntr* counter = nullptr;
  fid_ep* endpoint = nullptr;

 private:
  std::vector<fid*> opened_;
};

// Each is address 0 of the other.
struct Pair {
  explicit Pair(const NodeOptions& options = {}) : left(options), right(options) {
    left.insert(right.name());
    right.insert(left.name());
  }

  Node left;
  Node right;
};

// Points libfabric at this build, on loopback, with no other setting.
class Provider : public testing::Test {
 protected:
  Provider();
};

// Runs over UDP and over shared memory.
class Carriers : public Provider, public testing::WithParamInterface<const char*> {
 protected:
  Carriers();
};

// Repeats a post while it is pushed back.
template <typename Post>
void post(const Post& call) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(kPatienceMs);
  ssize_t result = call();
  while (result == -FI_EAGAIN && std::chrono::steady_clock::now() < deadline) result = call();
  must(result);
}

}  // namespace spindrift::test
