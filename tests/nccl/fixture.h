#pragma once

// The plugin on loopback, with both ends of a connection in this process. The provider is ours, unless
// FI_PROVIDER says otherwise.

#include <gtest/gtest.h>

#include <chrono>
#include <functional>
#include <map>
#include <vector>

#include "nccl/net.h"

namespace spindrift::test {

using Variables = std::map<std::string, std::string>;

inline constexpr std::array kProtocols = {"SENDRECV", "RDMA"};

bool over_spindrift();

// Throws if the condition does not come true in 30 s.
void spin_until(const std::function<bool()>& condition);
// The text of the NetError that it throws; empty if there is none.
std::string error_of(const std::function<void()>& action);
testing::AssertionResult mentions(const std::string& text, const std::string& part);
// Each value that follows `name=` in a log.
std::vector<long> figures(const std::string& log, const std::string& name);
long total(const std::string& log, const std::string& name);

struct Link {
  void* sender = nullptr;
  void* receiver = nullptr;
};

// The plugin, loaded under these variables. A name without a prefix of its own gets OFI_NCCL_.
class Session {
 public:
  explicit Session(const Variables& variables, int version = 12);
  ~Session();

  Net* operator->() { return net_.get(); }
  // The sender is made on a thread of its own, and so has another endpoint, unless `one_thread`.
  Link link(bool one_thread = false);
  void close(const Link& link);
  // Sends and checks a message of each size, one at a time.
  void transfer(const Link& link, const std::vector<std::size_t>& sizes);
  // Makes a link, transfers over it, closes it, and returns the log.
  std::string log_of(const std::vector<std::size_t>& sizes);

 private:
  std::shared_ptr<void> variables_;
  std::unique_ptr<Net> net_;
  std::uint64_t sequence_ = 0;
};

}  // namespace spindrift::test
