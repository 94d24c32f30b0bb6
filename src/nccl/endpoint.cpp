#include "nccl/endpoint.h"

#include <algorithm>
#include <bit>
#include <ctime>
#include <mutex>

namespace spindrift::nccl {
namespace {

constexpr Nanos kWatchIntervalNs = 100 * kMillisecond;
constexpr int kMaxBatchesPerPoll = 64;

Nanos coarse_now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * kSecond + now.tv_nsec;
}

// What goes wrong with one peer's message fails that connection alone.
template <typename Deliver>
void deliver_to(Connection* connection, Deliver deliver) {
  if (connection == nullptr || connection->has_failed()) return;
  try {
    deliver(*connection);
  } catch (const PluginError& failure) {
    connection->fail(failure);
  }
}

}  // namespace

Endpoint::Endpoint(std::shared_ptr<Domain> domain, std::shared_ptr<ProgressThread> progress_thread)
    : domain_(std::move(domain)),
      progress_thread_(std::move(progress_thread)),
      mutex_(settings().checked_mutexes),
      buffers_(domain_),
      entries_(settings().queue_batch),
      connection_manager_(*this),
      watched_at_(coarse_now()) {
  rails_.reserve(rail_count());
  for (std::size_t index = 0; index < rail_count(); ++index) rails_.emplace_back(*domain_, index);
  for (std::size_t index = 0; index < lane_count(); ++index)
    lanes_.push_back(std::make_unique<Lane>(*domain_, rail_count() + index));
  add_posted_buffers(InboxKind::kNotices, sizeof(ConnectionNotice),
                     {settings().notice_buffers, settings().notice_buffers});
  open_inboxes(domain_->setup().protocol);
  progress_thread_->add(*this);
}

Endpoint::~Endpoint() {
  progress_thread_->remove(*this);
  try {
    close_rails();
  } catch (const std::exception& error) {
    warn(error.what());
  }
}

void Endpoint::open_inboxes(Protocol protocol) {
  if (protocol != Protocol::kRdma || posted_buffers_.size() > rails_.size()) return;
  add_posted_buffers(InboxKind::kControl,
                     sizeof(ConnectionId) + kMaxGroup * ReceiveOffer::bytes_for(rail_count() + lane_count()),
                     settings().control_buffers);
  if (settings().eager_bytes >= 0)
    add_posted_buffers(InboxKind::kEager, sizeof(EagerHeader) + settings().eager_bytes,
                       settings().eager_buffers);
}

// The settings count the buffers of all rails together.
void Endpoint::add_posted_buffers(InboxKind inbox, std::size_t buffer_bytes, PostedRange range) {
  const auto share = [&](std::int64_t all) { return std::max<std::int64_t>(all / std::ssize(rails_), 1); };
  Work receive{.verb = inbox == InboxKind::kControl ? Work::Verb::kReceive : Work::Verb::kTaggedReceive,
               .tag = inbox == InboxKind::kEager ? kEagerTag : kNoticeTag,
               .inbox = inbox};
  for (; receive.rail < rails_.size(); ++receive.rail)
    refill(posted_buffers_.emplace_back(
        PostedBuffers{receive, buffer_bytes, {share(range.least), share(range.most)}}));
}

void Endpoint::refill(PostedBuffers& buffers) {
  ++buffers.refills;
  while (buffers.posted < buffers.range.most) {
    buffers.receive.buffer = buffers_.acquire(buffers.buffer_bytes);
    Operation& operation = create_operation(buffers.receive);
    if (const ssize_t result = rails_[operation.rail].post(operation); result != 0) {
      destroy_operation(operation);
      if (result != -FI_EAGAIN) check_call(result, "posting a receive buffer");
      return;
    }
    buffers.most_posted = std::max(buffers.most_posted, ++buffers.posted);
  }
}

ssize_t Endpoint::post(Operation& operation) {
  if (operation.rail < rails_.size()) return rails_[operation.rail].post(operation);
  lane(operation.rail).post(operation);
  return 0;
}

void Endpoint::destroy_operation(Operation& operation) {
  if (!operation.borrowed) buffers_.release(operation.buffer);
  operations_.destroy(operation);
}

void Endpoint::adopt(Operation& operation) {
  operation.connection = nullptr;
  orphans_.push_back(operation);
}

void Endpoint::cancel_receives(const IntrusiveList<Operation>& posted) {
  for (Operation* operation = posted.front(); operation != nullptr; operation = posted.next(*operation)) {
    if (operation->is_receive()) rails_[operation->rail].cancel(*operation);
  }
}

void Endpoint::throw_if_shut() const {
  if (shut_because_) throw PluginError(*shut_because_);
}

void Endpoint::poll() try {
  if (!open_) return;
  polled_ = true;
  bool drained = true;
  for (std::size_t index = 0; index < rails_.size(); ++index) drained &= read_rail(index);
  for (const auto& lane : lanes_) read_lane(*lane);
  // A connection that is refused again goes to the back, behind `last`.
  for (Connection *last = backlogged_.back(), *next = nullptr; next != last;) {
    next = backlogged_.front();
    next->retry_backlog();
  }
  for (PostedBuffers& buffers : posted_buffers_) {
    if (buffers.posted < buffers.range.least) refill(buffers);
  }
  if (drained) watch_peers();
} catch (const PluginError& failure) {
  shut(failure);
} catch (const std::exception& error) {
  shut(PluginError(abi::Status::kSystemError, "{}", error.what()));
}

// Returns whether the queue is empty.
bool Endpoint::read_rail(std::size_t index) {
  for (int batches = 0; batches < kMaxBatchesPerPoll; ++batches) {
    const ssize_t count = rails_[index].read(entries_);
    if (count < 0) {
      on_error(rails_[index].read_error());
      continue;
    }
    for (const fi_cq_data_entry& entry : std::span(entries_).first(count)) on_entry(entry);
    if (count < std::ssize(entries_)) return true;
  }
  return false;
}

void Endpoint::read_lane(Lane& lane) {
  if (!lane.collect(lane_news_)) return;
  for (const fi_cq_data_entry& entry : lane_news_.entries) on_entry(entry);
  for (const RailEndpoint::Error& error : lane_news_.errors) on_error(error);
  if (lane_news_.breakdown) throw PluginError(*lane_news_.breakdown);
}

void Endpoint::on_entry(const fi_cq_data_entry& entry) {
  if ((entry.flags & FI_REMOTE_WRITE) != 0) {
    const auto stripe = std::bit_cast<Stripe>(entry.data);
    return deliver_to(connection_manager_.find(stripe.to), [&](Connection& to) { to.on_stripe(stripe); });
  }
  auto& operation = *static_cast<Operation*>(static_cast<fi_context2*>(entry.op_context));
  if (operation.inbox != InboxKind::kNone) {
    --posted_buffers_of(operation).posted;
    on_arrival(operation, operation.buffer.bytes.first(entry.len));
  } else if (operation.connection != nullptr) {
    operation.connection->on_completion(operation, entry.len);
  }
  destroy_operation(operation);
}

void Endpoint::on_error(const RailEndpoint::Error& error) {
  Operation* operation = error.operation;
  if (operation == nullptr) return;  // a peer's write that broke off, which that peer or a probe will show
  if (operation->inbox != InboxKind::kNone) --posted_buffers_of(*operation).posted;
  if (operation->connection != nullptr) operation->connection->on_error(*operation, error.code, error.text);
  destroy_operation(*operation);
}

void Endpoint::on_arrival(const Operation& operation, ByteView bytes) {
  ByteReader reader(bytes);
  if (operation.inbox == InboxKind::kNotices) {
    connection_manager_.on_notice(bytes, operation.rail);
  } else if (operation.inbox == InboxKind::kControl) {
    deliver_to(connection_manager_.find(reader.read<ConnectionId>()),
               [&](Connection& to) { to.on_offers(reader.rest()); });
  } else if (const auto header = reader.read<EagerHeader>(); reader.ok()) {
    deliver_to(connection_manager_.find(header.to),
               [&](Connection& to) { to.on_eager(header.message, reader.rest()); });
  }
}

// Time in which this process was stopped is not held against a peer.
void Endpoint::watch_peers() {
  const Nanos elapsed_ns = coarse_now() - watched_at_;
  if (elapsed_ns < kWatchIntervalNs) return;
  watched_at_ += elapsed_ns;
  connection_manager_.for_each(
      [&](Connection& connection) { connection.watch_peer(std::min(elapsed_ns, 2 * kWatchIntervalNs)); });
}

void Endpoint::add_unattended(int change) {
  if (unattended_.fetch_add(change) == 0) progress_thread_->wake();
}

Nanos Endpoint::progress() {
  Nanos pause_ns = 20 * kMillisecond;
  if (const std::unique_lock lock(mutex_, std::try_to_lock); lock) {
    if (!polled_) poll();
    polled_ = false;
    if (connection_manager_.has_listeners()) pause_ns = 2 * kMillisecond;
  }
  return unattended_ > 0 && open_ ? 20 * kMicrosecond : pause_ns;
}

void Endpoint::stop_threads() {
  for (const auto& lane : lanes_) lane->stop();
}

void Endpoint::shut(const PluginError& why) {
  if (!open_.exchange(false)) return;
  shut_because_ = why;
  stop_lingering();
  connection_manager_.for_each([&](Connection& connection) {
    connection.fail(why);
    connection.detach();
  });
  close_rails();
}

// Returns whether all that had begun have ended, in the little time that it gives them.
bool Endpoint::finish_receives() {
  cancel_receives(orphans_);
  for (const Nanos deadline = coarse_now() + 200 * kMillisecond; any_of(orphans_, &Work::is_receive);) {
    if (coarse_now() > deadline) return false;
    try {
      for (std::size_t index = 0; index < rails_.size(); ++index) read_rail(index);
    } catch (...) {
      return false;
    }
  }
  return true;
}

// They stay in their list, which stop_threads() reads without the lock.
void Endpoint::close_lanes() {
  for (const auto& lane : lanes_) lane->begin_closing(lingers_);
  for (std::size_t index = 0; index < lanes_.size(); ++index)
    inform(fmt::format("lane {} of {}: {}", index, domain_->device().name, lanes_[index]->finish_closing()));
}

void Endpoint::close_rails() {
  if (rails_.empty()) return;
  close_lanes();
  const bool closable = !domain_->setup().is_fragile || finish_receives();
  if (!closable) warn("leaving an endpoint open: this provider cannot be closed in the middle of a receive");
  const std::string& name = domain_->device().name;
  inform(
      fmt::format("closed an endpoint of {}: staged_receives={} direct_receives={} early_completions={} "
                  "probes={} close_messages={}",
                  name, counters_.staged_receives, counters_.direct_receives, counters_.early_completions,
                  counters_.probes, counters_.close_messages));
  for (std::size_t index = 0; index < rails_.size(); ++index) {
    constexpr std::array kInboxNames = {"notice", "control", "eager"};
    std::string line = fmt::format("rail {} of {}: {}", index, name, rails_[index].describe_counters());
    for (std::size_t at = index; at < posted_buffers_.size(); at += rails_.size()) {
      line += fmt::format(" {0}_buffers={1} {0}_refills={2}", kInboxNames[at / rails_.size()],
                          posted_buffers_[at].most_posted, posted_buffers_[at].refills);
    }
    inform(line);
    if (!lingers_) rails_[index].give_up();
    if (!closable) rails_[index].abandon();
  }
  rails_.clear();
}

}  // namespace spindrift::nccl
