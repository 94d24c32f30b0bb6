#include "nccl/plugin.h"

#include <atomic>
#include <cstring>
#include <utility>

namespace spindrift::nccl {
namespace {

// Unlike a thread's id, never used again.
std::uint64_t thread_number() {
  static std::atomic<std::uint64_t> last;
  thread_local const std::uint64_t number = ++last;
  return number;
}

template <typename Map>
void forget_expired(Map& map) {
  std::erase_if(map, [](const auto& entry) { return entry.second.expired(); });
}

void stop_listening(Listener& listener) {
  const std::shared_ptr<Endpoint> endpoint = std::move(listener.endpoint);  // outlives its lock
  if (!endpoint) return;
  const std::lock_guard lock(*endpoint);
  endpoint->connection_manager().stop_listening(listener.token);
}

}  // namespace

Plugin::Context Plugin::initialise(bool with_context) {
  // Without contexts, NCCL initialises us again only after its last communicator has gone.
  if (!with_context) abandon_setups(0);
  const std::lock_guard lock(mutex_);
  forget_expired(domains_);
  if (open_contexts_ == 0 && domains_.empty()) {
    setup_.reset();
    setup_ = std::make_shared<const Setup>(choose_setup());
  }
  open_contexts_ += with_context;
  return with_context ? ++last_number_ : 0;
}

void Plugin::finalise(Context context) {
  abandon_setups(context);
  const std::lock_guard lock(mutex_);
  if (open_contexts_ > 0) --open_contexts_;
}

// NCCL has no call with which to end a `connect` that it has given up, and closes a listener only after it
// has accepted.
void Plugin::abandon_setups(Context context) {
  std::vector<Attempt> abandoned;
  std::vector<Listener> unclosed;
  {
    const std::lock_guard lock(mutex_);
    std::erase_if(attempts_, [&](const auto& entry) {
      if (entry.second.context == context) abandoned.push_back(entry.second);
      return entry.second.context == context;
    });
    std::erase_if(listeners_, [&](const auto& entry) {
      if (entry.second == context) unclosed.push_back(std::exchange(*entry.first, {}));
      return entry.second == context;
    });
  }
  for (const Attempt& attempt : abandoned) {
    const std::lock_guard lock(*attempt.endpoint);
    attempt.endpoint->stop_lingering();
    attempt.endpoint->connection_manager().close(*attempt.connection);
  }
  for (Listener& listener : unclosed) {
    {
      const std::lock_guard lock(*listener.endpoint);
      listener.endpoint->stop_lingering();
    }
    stop_listening(listener);
  }
}

std::shared_ptr<const Setup> Plugin::setup() {
  const std::lock_guard lock(mutex_);
  find_device(0);
  return setup_;
}

const Device& Plugin::device(int index) {
  const std::lock_guard lock(mutex_);
  return find_device(index);
}

const Device& Plugin::find_device(int index) const {
  if (!setup_) throw PluginError(abi::Status::kInvalidUsage, "the plugin is not initialised");
  if (index < 0 || index >= std::ssize(setup_->devices))
    throw PluginError(abi::Status::kInvalidArgument, "there is no device {}", index);
  return setup_->devices[index];
}

// An abort may have to close the endpoint, so NCCL's communicators must not share one. Each sets up its
// connections from a thread of its own, which tells them apart where the ABI has no context.
std::shared_ptr<Endpoint> Plugin::endpoint_for(Context context, int device) {
  const std::lock_guard lock(mutex_);
  const Device& chosen = find_device(device);
  const Settings& settings = setup_->settings;
  const std::tuple key(device, thread_number(), context);
  if (auto shared = endpoints_[key].lock(); shared && shared->is_open()) return shared;

  forget_expired(domains_);
  forget_expired(endpoints_);
  // A lane shares its domain, and so the provider's lock, with no other.
  const std::uint64_t owner = chosen.lanes > 0                  ? ++last_number_
                              : settings.domain_per_thread == 1 ? thread_number()
                                                                : 0;
  std::weak_ptr<Domain>& known_domain = domains_[{device, owner}];
  std::shared_ptr<Domain> domain = known_domain.lock();
  if (!domain) known_domain = domain = std::make_shared<Domain>(setup_, within_descriptor_limit(chosen));
  std::shared_ptr<ProgressThread> progress_thread = progress_thread_.lock();
  if (!progress_thread) progress_thread_ = progress_thread = std::make_shared<ProgressThread>();
  auto endpoint = std::make_shared<Endpoint>(std::move(domain), std::move(progress_thread));
  if (!settings.endpoint_per_connection) endpoints_[key] = endpoint;
  return endpoint;
}

std::unique_ptr<Listener> Plugin::listen(Context context, int device, void* handle) {
  auto listener = std::make_unique<Listener>(Listener{endpoint_for(context, device)});
  {
    const std::lock_guard lock(*listener->endpoint);
    listener->endpoint->throw_if_shut();
    const Handle made = listener->endpoint->connection_manager().listen();
    listener->token = made.token;
    std::memcpy(handle, &made, sizeof made);
  }
  const std::lock_guard lock(mutex_);
  listeners_[listener.get()] = context;
  return listener;
}

void Plugin::close_listener(std::unique_ptr<Listener> listener) {
  {
    const std::lock_guard lock(mutex_);
    listeners_.erase(listener.get());
  }
  stop_listening(*listener);
}

Connection* Plugin::connect(Context context, int device, void* handle) {
  Handle given{};
  std::memcpy(&given, handle, sizeof given);
  if (given.version != kWireVersion)
    throw PluginError(abi::Status::kInvalidUsage,
                      "the peer runs another network plugin, or another version of this one");
  const auto set_ticket = [&](std::uint64_t ticket) {
    given.ticket = ticket;
    std::memcpy(handle, &given, sizeof given);
  };

  // Out of the table while we work on it, and for good if it throws.
  Attempt attempt{context};
  if (given.ticket == 0) {
    attempt.endpoint = endpoint_for(context, device);
  } else {
    const std::lock_guard lock(mutex_);
    auto entry = attempts_.extract(given.ticket);
    if (!entry)
      throw PluginError(abi::Status::kInvalidUsage,
                        "connect was called with a handle whose attempt has ended");
    attempt = std::move(entry.mapped());
    set_ticket(0);
  }
  {
    Endpoint& endpoint = *attempt.endpoint;
    const std::lock_guard lock(endpoint);
    if (attempt.connection == nullptr) {
      endpoint.throw_if_shut();
      attempt.connection = &endpoint.connection_manager().dial(given);
    }
    endpoint.poll();
    try {
      attempt.connection->throw_if_failed();
    } catch (const PluginError&) {
      endpoint.connection_manager().close(*attempt.connection);
      throw;
    }
    if (attempt.connection->is_ready()) {
      attempt.connection->hold() = attempt.endpoint;
      return attempt.connection;
    }
  }
  const std::lock_guard lock(mutex_);
  set_ticket(++last_number_);
  attempts_[given.ticket] = std::move(attempt);
  return nullptr;
}

void Plugin::stop_threads() {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (const auto progress_thread = lock ? progress_thread_.lock() : nullptr) progress_thread->stop();
}

Connection* accept(Listener& listener) {
  if (!listener.endpoint)
    throw PluginError(abi::Status::kInvalidUsage, "the listener's communicator has ended");
  const std::lock_guard lock(*listener.endpoint);
  listener.endpoint->poll();
  listener.endpoint->throw_if_shut();
  Connection* connection = listener.endpoint->connection_manager().accept(listener.token);
  if (connection != nullptr) connection->hold() = listener.endpoint;
  return connection;
}

void close(Connection& connection) {
  const std::shared_ptr<Endpoint> endpoint = connection.hold();  // outlives its lock
  const std::lock_guard lock(*endpoint);
  endpoint->connection_manager().close(connection);
}

void deregister(Connection& connection, std::unique_ptr<Registration> registration) {
  const std::lock_guard lock(connection.endpoint());
  if (registration) connection.forget(*registration);
}

}  // namespace spindrift::nccl
