#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "base/pool.h"
#include "nccl/connection_manager.h"
#include "nccl/lane.h"
#include "nccl/progress_thread.h"
#include "nccl/rail_endpoint.h"

namespace spindrift::nccl {

// The rails and lanes that a set of connections share: reads their completions, and hands each to its
// connection. Lock it before any other call.
class Endpoint final : ProgressThread::Task {
 public:
  struct Counters {
    std::uint64_t staged_receives = 0;
    std::uint64_t direct_receives = 0;
    std::uint64_t early_completions = 0;
    std::uint64_t probes = 0;
    std::uint64_t close_messages = 0;
  };

  Endpoint(std::shared_ptr<Domain> domain, std::shared_ptr<ProgressThread> progress_thread);
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;
  ~Endpoint();

  void lock() { mutex_.lock(); }
  void unlock() { mutex_.unlock(); }
  // Needs no lock.
  bool is_open() const { return open_; }
  void throw_if_shut() const;

  void poll();
  // Closes the rails at once, and fails every connection.
  void shut(const PluginError& why);
  // Something has failed, so its close is not to wait for peers.
  void stop_lingering() { lingers_ = false; }
  // Counts the things that must progress though NCCL may not call: receives that were reported early.
  void add_unattended(int change);
  void retry_later(Connection& connection) { backlogged_.push_back(connection); }

  // Posts the buffers that a protocol's messages arrive in, unless it has already.
  void open_inboxes(Protocol protocol);
  // Returns libfabric's result. A lane reports its own refusals later.
  ssize_t post(Operation& operation);
  Operation& create_operation(const Work& work) { return operations_.create(work); }
  void destroy_operation(Operation& operation);
  // Takes over a posted operation from its connection.
  void adopt(Operation& operation);
  void cancel_receives(const IntrusiveList<Operation>& posted);

  Domain& domain() const { return *domain_; }
  const Settings& settings() const { return domain_->setup().settings; }
  // Lanes are numbered on from the rails.
  RailEndpoint& rail(std::size_t index) { return index < rails_.size() ? rails_[index] : lane(index).rail(); }
  std::size_t rail_count() const { return domain_->device().rails.size(); }
  std::size_t lane_count() const { return domain_->device().lanes; }
  std::string_view rail_name(std::size_t index) const { return nic_name(domain_->device().info_of(index)); }
  RegisteredPool& buffers() { return buffers_; }
  Pool<Request>& requests() { return requests_; }
  ConnectionManager& connection_manager() { return connection_manager_; }
  Counters& counters() { return counters_; }

 private:
  // The buffers that one rail keeps posted for one inbox.
  struct PostedBuffers {
    Work receive;
    std::size_t buffer_bytes;
    PostedRange range;
    std::int64_t posted = 0;
    std::int64_t most_posted = 0;
    std::uint64_t refills = 0;
  };

  Nanos progress() override;
  void stop_threads() override;
  Lane& lane(std::size_t index) { return *lanes_[index - rail_count()]; }
  void add_posted_buffers(InboxKind inbox, std::size_t buffer_bytes, PostedRange range);
  PostedBuffers& posted_buffers_of(const Operation& operation) {
    return posted_buffers_[static_cast<std::size_t>(operation.inbox) * rail_count() + operation.rail];
  }
  void refill(PostedBuffers& buffers);
  bool read_rail(std::size_t index);
  void read_lane(Lane& lane);
  void on_entry(const fi_cq_data_entry& entry);
  void on_error(const RailEndpoint::Error& error);
  void on_arrival(const Operation& operation, ByteView bytes);
  void watch_peers();
  bool finish_receives();
  void close_lanes();
  void close_rails();

  std::shared_ptr<Domain> domain_;
  std::shared_ptr<ProgressThread> progress_thread_;
  Mutex mutex_;
  RegisteredPool buffers_;
  Pool<Operation> operations_;
  Pool<Request> requests_;
  std::vector<RailEndpoint>
      rails_;  // after the memory that the provider uses, so that they close before it goes
  std::vector<std::unique_ptr<Lane>> lanes_;
  Lane::News lane_news_;
  std::vector<PostedBuffers> posted_buffers_;  // by inbox, then by rail
  std::vector<fi_cq_data_entry> entries_;
  IntrusiveList<Operation> orphans_;
  IntrusiveList<Connection, InBacklog> backlogged_;
  ConnectionManager connection_manager_;

  std::atomic<bool> open_ = true;
  std::optional<PluginError> shut_because_;
  bool lingers_ = true;
  bool polled_ = false;  // since the progress thread last came
  std::atomic<int> unattended_ = 0;
  Nanos watched_at_;
  Counters counters_;
};

}  // namespace spindrift::nccl
