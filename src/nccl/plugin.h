#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <tuple>

#include "nccl/endpoint.h"

namespace spindrift::nccl {

struct Listener {
  std::shared_ptr<Endpoint> endpoint;  // null once its context has ended
  std::uint64_t token;
};

// The calls that name no connection, the same for every version of the ABI. Thread-safe.
// It keeps no thread or descriptor of its own: those belong to listeners and connections, and end with the
// last.
class Plugin {
 public:
  // A context stands for one NCCL communicator. Before version 11 there is none, and it is 0.
  using Context = std::uintptr_t;

  // Reads the settings anew, unless the plugin is in use.
  Context initialise(bool with_context);
  void finalise(Context context);

  std::shared_ptr<const Setup> setup();
  const Device& device(int index);

  std::unique_ptr<Listener> listen(Context context, int device, void* handle);
  void close_listener(std::unique_ptr<Listener> listener);
  // Null until the listener has answered.
  Connection* connect(Context context, int device, void* handle);

  // Before libfabric's own clean-up, should the process exit with connections open.
  void stop_threads();

 private:
  struct Attempt {
    Context context;
    std::shared_ptr<Endpoint> endpoint;
    Connection* connection;
  };

  std::shared_ptr<Endpoint> endpoint_for(Context context, int device);
  void abandon_setups(Context context);
  const Device& find_device(int index) const;

  std::mutex mutex_;
  std::shared_ptr<const Setup> setup_;
  int open_contexts_ = 0;
  std::uint64_t last_number_ = 0;  // of a context, an attempt or a domain
  std::weak_ptr<ProgressThread> progress_thread_;
  std::map<std::pair<int, std::uint64_t>, std::weak_ptr<Domain>> domains_;  // by device and owner
  std::map<std::tuple<int, std::uint64_t, Context>, std::weak_ptr<Endpoint>> endpoints_;
  std::map<std::uint64_t, Attempt> attempts_;  // by ticket
  std::map<Listener*, Context> listeners_;
};

// The calls on a listener, a connection or a request. Each takes the endpoint's lock.
Connection* accept(Listener& listener);
void close(Connection& connection);
void deregister(Connection& connection, std::unique_ptr<Registration> registration);

}  // namespace spindrift::nccl
