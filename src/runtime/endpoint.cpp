#include "runtime/endpoint.h"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>

#include "io/clock.h"
#include "runtime/identity.h"
#include "runtime/log.h"

namespace spindrift::runtime {
namespace {

constexpr Nanos kSilentLingerNs = 10 * kSecond;

}  // namespace

Endpoint::Endpoint(Engine& engine, Settings settings, const Address& own,
                   message::CompletionSink& completions)
    : engine_(engine),
      settings_(std::move(settings)),
      completions_(&completions),
      directory_(own),
      router_(directory_, reaper_,
              [this](link::PeerId peer, link::PeerFailure failure) { announce_failure(peer, failure); }) {}

Result<std::unique_ptr<Endpoint>> Endpoint::open(Engine& engine, const Settings& settings,
                                                 const std::vector<io::Interface>& interfaces,
                                                 message::RegionTable& regions,
                                                 message::CompletionSink& completions) {
  auto huge_pages = settings.huge_pages ? std::make_unique<HugePageMemory>() : nullptr;
  std::pmr::memory_resource* memory = huge_pages ? huge_pages.get() : std::pmr::new_delete_resource();
  auto sockets = Sockets::open(settings, interfaces, memory, &engine);
  if (!sockets) return tl::unexpected(sockets.error());
  const Result<Address> own = sockets->new_address(settings);
  const Result<std::uint64_t> seed = random_word();
  if (!own || !seed) return tl::unexpected(own ? seed.error() : own.error());
  inform(fmt::format("listening on {} ({}): {}", to_string(own->locators[0]), io::names_of(interfaces),
                     sockets->describe()));

  std::unique_ptr<Endpoint> opened(new Endpoint(engine, settings, *own, completions));
  Endpoint& self = *opened;
  const std::lock_guard lock(engine);
  self.expect_polls(sockets->receiver->fd());
  self.interface_name_ = io::names_of(interfaces);
  self.huge_pages_ = std::move(huge_pages);
  if (!self.huge_pages_) memory = &self.heap_;
  const message::Config config{
      .eager_bytes = settings.eager_bytes, .unexpected_bytes = settings.unexpected_bytes, .memory = memory};
  self.messenger_ = std::make_unique<message::Messenger>(config, self.router_, regions,
                                                         static_cast<message::CompletionSink&>(self));
  self.network_ = std::make_unique<Network>(std::move(*sockets), settings, memory, self.directory_,
                                            self.router_.network_sink(), *seed);
  const Result<> started = self.start_shared_memory().and_then([&] { return engine.attach(self); });
  if (!started) {
    self.release_layers();
    return tl::unexpected(started.error());
  }
  self.router_.connect(*self.messenger_, self.network_->transport(), self.shm_.get());
  self.attached_ = true;
  self.opened_at_ = io::now();
  self.start_live_counters();
  return opened;
}

Result<> Endpoint::start_shared_memory() {
  if (!settings_.shared_memory) return {};
  auto carrier = shm::Carrier::open({.single_copy = settings_.shm_single_copy,
                                     .notice = warn,
                                     .clock = io::now,
                                     .peer_timeout_ns = settings_.peer_timeout_ns},
                                    directory_, router_.local_sink());
  if (!carrier) return fail(carrier.error().message + " (FI_SPINDRIFT_SHM=off does without shared memory)");
  shm_ = std::move(*carrier);
  shm_->divert_to(network_->transport());
  return {};
}

Endpoint::~Endpoint() {
  if (!attached_ || engine_.inherited()) return;
  const std::lock_guard lock(engine_);
  engine_.detach(*this);
  if (live_counters_) engine_.detach(*live_counters_);
  completions_ = nullptr;
  is_listed_ = nullptr;
  try {
    linger();
    if (!settings_.stats_dir.empty()) write_counters();
  } catch (const std::exception& error) {
    warn(error.what());
  }
  release_layers();
}

// Under the lock, since the messenger is known to the domain's regions.
void Endpoint::release_layers() {
  shm_.reset();
  network_.reset();
  messenger_.reset();
}

Result<link::PeerId> Endpoint::add_peer(const Address& peer) {
  return check_reach(address(), peer).map([&] { return directory_.intern(peer); });
}

void Endpoint::remove_peer(const Address& peer) {
  const link::PeerId id = directory_.find(peer);
  if (id == link::kAnyPeer || id == link::kSelf) return;
  reaper_.note_removal(id);
  reaper_.poll(io::now());  // before the address can be inserted again
  router_.watch_for_end(id);
  note_work();
}

bool Endpoint::forget(link::PeerId peer) {
  if (!messenger_->forget(peer)) return false;
  router_.forget(peer);
  directory_.release(peer);
  return true;
}

void Endpoint::flush() {
  kernel_polls_.on_work();
  poll_copies();
  router_.poll_self();
  if (network_->transport().wants_to_transmit()) {
    note_send();
    network_->transmit();
    if (network_->sent_at() - network_->polled_at() > poll_policy::kStalePollNs) {
      network_->transport().release_held();
      poll_everything();
      note_poll(network_->polled_at());
    }
  }
  note_work();
}

void Endpoint::poll(bool caller_has_work) {
  transport::Transport& transport = network_->transport();
  transport.end_runs();
  engine_.sleepers().note_poll();
  if (messenger_->senders_wait()) [[unlikely]] {
    messenger_->on_application_poll(io::now());
  }
  poll_copies();
  if (caller_has_work && kernel_polls_.skip()) {
    network_->transmit();
    return;
  }
  if (shm_ && shm_->has_peers()) {
    // A long copy must not pass for the application's silence, which would wake the progress thread.
    const std::uint64_t copied_bytes = shm_->single_copy_bytes();
    if (poll_local() && shm_->single_copy_bytes() == copied_bytes && kernel_polls_.skip()) {
      network_->transmit();
      note_work();
      return;
    }
    if (!transport.wants_to_transmit() && network_can_wait()) {
      kernel_polls_.on_polled();
      note_work();  // the progress thread may sleep, and its doorbells are off now
      return;
    }
  }
  kernel_polls_.on_polled();
  poll_kernel();
  note_poll(network_->polled_at());
}

void Endpoint::poll_copies() {
  if (!messenger_->awaits_copies()) [[likely]] {
    return;
  }
  router_.poll_copies(*messenger_);
  router_.poll_self();
}

bool Endpoint::network_can_wait() {
  return kernel_polls_.skip_untimed() ||
         kernel_polls_.quiet_enough(io::now(), std::max(network_->heard_at(), network_->sent_at()),
                                    network_->polled_at());
}

bool Endpoint::poll_local() {
  if (std::exchange(shm_asleep_, false)) shm_->wake();
  const bool worked = shm_->poll();
  if (worked) kernel_polls_.on_work();
  shm_worked_ |= worked;
  return worked;
}

[[gnu::always_inline]] inline void Endpoint::poll_kernel() {
  kernel_polls_.on_work();
  network_->poll();
  router_.poll_self();
  const Nanos now = network_->polled_at();
  if (shm_ && now - shm_serviced_at_ > poll_policy::shm_service_interval_ns(network_->heard_at() == now)) {
    shm_serviced_at_ = now;
    shm_->service();
    poll_local();
  }
  reaper_.poll(now);
  heap_.poll(now);
}

void Endpoint::poll_everything() {
  shm_serviced_at_ = 0;
  poll_kernel();
  network_->transmit();
}

Nanos Endpoint::serve(std::vector<pollfd>& waits) {
  transport::Transport& transport = network_->transport();
  transport.end_runs();
  const auto relieves_senders = [&] {
    return messenger_->senders_wait() && (completions_ == nullptr || engine_.sleepers().any());
  };
  if (relieves_senders()) messenger_->on_application_poll(io::now());
  const std::uint64_t awaited_sends = transport.awaited_sends();
  shm_worked_ = false;
  poll_copies();
  poll_everything();
  if (shm_worked_ || transport.awaited_sends() != awaited_sends) note_needed();
  network_->add_waits(waits);
  if (shm_) {
    waits.push_back({.fd = shm_->fd(), .events = POLLIN});
    shm_asleep_ = shm_->prepare_to_sleep();
    if (!shm_asleep_) return 0;
  }
  if (transport.holds_messages() || router_.self().has_work()) return 0;
  return std::min({network_->next_due_at(), reaper_.deadline(), heap_.deadline(),
                   messenger_->awaits_copies() ? io::now() + poll_policy::kBusyDeviceIntervalNs : kNever,
                   relieves_senders() ? io::now() + poll_policy::kWaitingSendersIntervalNs : kNever});
}

bool Endpoint::delivered_all() const { return router_.drained() && !messenger_->owes_data(); }

// It ends without a limit of its own, since a peer that stops answering fails.
void Endpoint::linger() {
  messenger_->begin_closing();
  if (!gave_up_ && !serve_until(io::now() + kSilentLingerNs, &Endpoint::delivered_all)) {
    warn(fmt::format("closing {} waits for peers to take messages whose sends have completed",
                     to_string(address().locators[0])));
    serve_until(kNever, &Endpoint::delivered_all);
  }
  network_->transport().say_goodbye(io::now(), delivered_all());
  serve_until(kNever, &Endpoint::peers_have_left);
}

bool Endpoint::serve_until(Nanos deadline, bool (Endpoint::*finished)() const) {
  for (std::vector<pollfd> waits;; waits.clear()) {
    const Nanos due_at = serve(waits);
    const Nanos now = io::now();
    if ((this->*finished)()) return true;
    if (now >= deadline) return false;
    const timespec pause = io::to_timespec(std::max<Nanos>(std::min(due_at, deadline) - now, 0));
    engine_.unlock();
    ppoll(waits.data(), waits.size(), &pause, nullptr);
    engine_.lock();
  }
}

void Endpoint::announce_failure(link::PeerId peer, link::PeerFailure failure) {
  if (failure == link::PeerFailure::kClosed && settings_.peer_timeout_ns != kNever) {
    reaper_.note_closing(peer, io::now() + settings_.peer_timeout_ns);
  }
  const std::string name = to_string(peer_address(peer).locators[0]);
  if (failure == link::PeerFailure::kGaveUp) {
    warn(fmt::format("the peer at {} could not reach us and has given up: messages from it are lost", name));
  } else if (failure == link::PeerFailure::kAborted) {
    warn(fmt::format("giving up on the peer at {}: device memory that it waits for cannot be read", name));
  } else if (failure == link::PeerFailure::kTimedOut) {
    (reaper_.awaits_death_of(peer) ? inform : warn)(
        fmt::format("giving up on the peer at {}: no answer for {} s (FI_SPINDRIFT_PEER_TIMEOUT)", name,
                    static_cast<double>(settings_.peer_timeout_ns) / kSecond));
  } else {
    inform(fmt::format("the peer at {} has {}", name,
                       failure == link::PeerFailure::kClosed ? "closed" : "died"));
  }
}

void Endpoint::on_completion(const message::Completion& completion) {
  if (completions_ != nullptr) completions_->on_completion(completion);
}

}  // namespace spindrift::runtime
