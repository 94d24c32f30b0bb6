#pragma once

#include <atomic>
#include <chrono>
#include <deque>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "base/file_descriptor.h"
#include "nccl/rail_endpoint.h"

namespace spindrift::nccl {

// A rail in a libfabric domain of its own, and the thread that drives it. It posts the writes that it is
// handed, takes in those of its peers, and hands back what has completed. It knows nothing of connections,
// and shares a lock only with whoever holds its endpoint's.
class Lane {
 public:
  struct News {
    std::vector<fi_cq_data_entry> entries;
    std::vector<RailEndpoint::Error> errors;
    std::optional<PluginError> breakdown;  // the thread has ended

    bool empty() const { return entries.empty() && errors.empty() && !breakdown; }
  };

  Lane(const Domain& domain, std::size_t index);
  Lane(const Lane&) = delete;
  Lane& operator=(const Lane&) = delete;
  ~Lane() { stop(); }

  // While the thread runs, only for its address and its peers.
  RailEndpoint& rail() { return *rail_; }

  void post(Operation& operation);
  // Replaces `news` with what has happened since the last call, unless nothing has.
  bool collect(News& news);

  // Waits for the thread's end. Any thread may call it.
  void stop();
  // A close may wait for peers that have vanished, so each lane's own thread does it, and all wait at once.
  void begin_closing(bool lingers);
  // Returns its counters, for the log.
  const std::string& finish_closing();

 private:
  void run();
  bool work();
  void sleep();
  void publish();
  void close_rail();

  std::optional<RailEndpoint> rail_;
  FileDescriptor doorbell_;

  std::mutex mutex_;
  std::vector<Operation*> handed_;
  News news_;
  bool asleep_ = false;
  std::atomic<bool> has_handed_ = false;
  std::atomic<bool> has_news_ = false;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> closing_ = false;
  bool lingers_ = true;

  // The thread's own.
  std::deque<Operation*> unposted_;
  News fresh_;
  std::uint64_t sleeps_ = 0;
  std::string last_counters_;

  std::once_flag stopped_;
  std::thread thread_;
};

}  // namespace spindrift::nccl
