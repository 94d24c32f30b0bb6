#include "nccl/connection.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "nccl/endpoint.h"
#include "nccl/libfabric.h"

namespace spindrift::nccl {
namespace {

// How long an abort lets the provider finish with the application's memory, before it closes the endpoint.
constexpr auto kAbortGrace = std::chrono::milliseconds(10);
// How long a connection waits in silence before each ping, and for the last words of a peer that is gone.
constexpr Nanos kPatienceNs = kSecond;
// A knock comes sooner, since a killed peer's host may take a further second to answer for it.
constexpr Nanos kKnockAfterNs = 200 * kMillisecond;

}  // namespace

Connection::Connection(Endpoint& endpoint, const Identity& identity)
    : endpoint_(endpoint), identity_(identity) {}

void Connection::greet(const RailAddress& listener) {
  peers_[0] = endpoint_.rail(0).find_peer(listener);
  notify(ConnectionNotice::Type::kHello, 0);
}

void Connection::welcome(const ConnectionNotice& hello) {
  meet(hello);
  notify(ConnectionNotice::Type::kWelcome, 0);
}

void Connection::meet(const ConnectionNotice& notice) {
  rails_ = std::min<std::size_t>(notice.rails, endpoint_.rail_count());
  // Lanes take the rails' NICs in turn, so they pair up only where the rails do.
  if (notice.rails == endpoint_.rail_count())
    lanes_ = std::min<std::size_t>(notice.lanes, endpoint_.lane_count());
  for (std::size_t rail = 0; rail < rails_ + lanes_; ++rail)
    peers_[rail] = endpoint_.rail(rail).find_peer(notice.addresses[rail]);
  peer_id_ = notice.from;
  peer_eager_bytes_ = notice.eager_bytes;
  met_ = true;
}

void Connection::notify(ConnectionNotice::Type type, std::size_t rail) {
  ++notices_under_way_;
  submit(endpoint_.connection_manager().write_notice(
      {.token = token(), .to = peer_id_, .from = id(), .type = type}, rail));
}

void Connection::throw_if_failed() const {
  if (failure_) throw PluginError(*failure_);
}

Request* Connection::post(std::span<const Part> parts, bool sending, bool polled) {
  if (sending != identity_.sends)
    throw PluginError(abi::Status::kInvalidArgument, "a connection was used the wrong way round");
  throw_if_failed();
  if (open_requests_ >= abi::kMaxRequests * static_cast<int>(sending ? kMaxGroup : 1)) {
    endpoint_.poll();  // receives that were reported early end only here
    return nullptr;
  }
  Request& request = endpoint_.requests().create(*this);
  request.polled = polled;
  request.part_count = parts.size();
  std::copy(parts.begin(), parts.end(), request.all_parts.begin());
  requests_.push_back(request);
  ++open_requests_;
  ++unfinished_requests_;
  try {
    start(request);
  } catch (const PluginError& failure) {
    fail(failure);  // the two ends no longer agree on which message is next
  }
  throw_if_failed();
  return &request;
}

bool Connection::test(Request& request, int* moved_bytes) {
  const auto is_done = [&] { return request.pending == 0 || (request.early && !failure_); };
  if (!is_done()) endpoint_.poll();
  if (!is_done()) {
    throw_if_failed();
    return false;
  }
  for (const Part& part : request.parts()) {
    if (moved_bytes != nullptr)
      *moved_bytes++ = part.unmatched ? static_cast<int>(part.bytes.size()) : part.moved_bytes;
  }
  if (request.pending == 0) {
    end(request);
  } else {
    request.reported = true;
    endpoint_.add_unattended(+1);
  }
  return true;
}

void Connection::advance(Request& request) {
  heard_ = true;
  if (--request.pending > 0) return;
  --unfinished_requests_;
  if (request.reported) end(request);
}

void Connection::end(Request& request) {
  if (request.reported) endpoint_.add_unattended(-1);
  on_end(request);
  --open_requests_;
  endpoint_.requests().destroy(request);
}

RegisteredBuffer Connection::source_of(const Part& part) const {
  const Region* region = part.registration != nullptr ? part.registration->region.get() : nullptr;
  if (region != nullptr && region->covers(endpoint_.domain(), part.bytes)) return {part.bytes, region};
  if (!part.bytes.empty() && endpoint_.domain().has_mode(FI_MR_LOCAL))
    throw PluginError(abi::Status::kInvalidArgument, "a buffer to send lies outside its registration");
  return {part.bytes};
}

RegisteredBuffer Connection::destination_of(const Request& request, const Part& part, bool& staged) {
  const Region* region = part.registration != nullptr ? part.registration->region.get() : nullptr;
  staged = request.polled || region == nullptr || !region->covers(endpoint_.domain(), part.bytes) ||
           endpoint_.settings().polling.is_possible(part.bytes.size(), part.registration->bytes);
  ++(staged ? endpoint_.counters().staged_receives : endpoint_.counters().direct_receives);
  return staged ? endpoint_.buffers().acquire(part.bytes.size()) : RegisteredBuffer{part.bytes, region};
}

void Connection::submit(Work work) {
  if (!work.is_receive()) work.peer = peers_[work.rail];
  Operation& operation = endpoint_.create_operation(work);
  operation.connection = this;
  if (work.request != nullptr) ++work.request->pending;
  operations_.push_back(operation);
  backlog_.push_back(operation);
  if (backlog_.front() == &operation) retry_backlog();
}

void Connection::retry_backlog() {
  ListHook<InBacklog>::unlink();
  while (Operation* operation = failure_ ? nullptr : backlog_.front()) {
    const ssize_t result = endpoint_.post(*operation);
    if (result == -FI_EAGAIN) return endpoint_.retry_later(*this);
    backlog_.pop_front();
    if (result == 0) continue;
    on_error(*operation, static_cast<int>(-result), libfabric().strerror(static_cast<int>(-result)));
    endpoint_.destroy_operation(*operation);
  }
}

void Connection::on_completion(Operation& operation, std::size_t bytes) {
  if (operation.request == nullptr) {
    --notices_under_way_;
    if (endpoint_.domain().setup().provider_watches_peers) on_probe_answered();
    return;
  }
  if (operation.is_receive()) on_received(operation, bytes);
  advance(*operation.request);
}

void Connection::on_error(Operation& operation, int code, const std::string& text) {
  if (operation.request == nullptr) {
    --notices_under_way_;
    gone_ = text;
  } else if (code == FI_ETRUNC) {
    fail(PluginError(
        abi::Status::kInvalidUsage,
        "a message is longer than its buffer of {} bytes: the ranks disagree on a size or a setting",
        operation.buffer.bytes.size()));
  } else {
    fail(PluginError(abi::Status::kRemoteError, "a transfer on {} failed: {}",
                     endpoint_.rail_name(operation.rail), text));
  }
}

void Connection::fail_as_too_long(std::size_t message_bytes, std::size_t buffer_bytes) {
  fail(PluginError(
      abi::Status::kInvalidUsage,
      "a message of {} bytes is longer than its buffer of {} bytes: the ranks disagree on a size or "
      "a setting",
      message_bytes, buffer_bytes));
}

void Connection::fail(const PluginError& failure) {
  endpoint_.stop_lingering();
  if (failure_) return;
  failure_ = failure;
  // NCCL tests no request again that it was told is done.
  if (!aborted_ && any_of(requests_, &Request::reported))
    warn(fmt::format("a receive that was reported done will never get its data: {}", failure.what()));
}

bool Connection::is_addressee(const ConnectionNotice& notice) const {
  return notice.token == token() && (!met_ || notice.from == peer_id_) && !failure_;
}

void Connection::on_notice(const ConnectionNotice& notice, std::size_t rail) {
  if (notice.type == ConnectionNotice::Type::kWelcome && !met_) {
    meet(notice);
  } else if (notice.type == ConnectionNotice::Type::kPing && met_ && rail < rails_) {
    notify(ConnectionNotice::Type::kPong, rail);
  } else if (notice.type == ConnectionNotice::Type::kPong) {
    on_probe_answered();
  } else if (notice.type == ConnectionNotice::Type::kGone) {
    gone_ = met_ ? "it has closed the connection" : "it is not listening";
    heard_ = true;
  }
}

void Connection::on_probe_answered() {
  if (!std::exchange(probing_, false)) return;
  heard_ = true;
  probed_rail_ = (probed_rail_ + 1) % rails_;
}

// A peer that is merely slow answers probes. One probe is out at a time, and each takes the next rail, so
// that a single dead rail shows too. Our provider judges a peer by itself, but only while something is on its
// way there: the probe is then a knock, and its delivery is the answer.
void Connection::watch_peer(Nanos elapsed_ns) {
  const bool waiting = unfinished_requests_ > 0 || (!hold_ && !is_ready());
  silence_ns_ = std::exchange(heard_, false) || !waiting ? 0 : silence_ns_ + elapsed_ns;
  if (silence_ns_ == 0 || failure_) return;
  const Nanos timeout_ns = endpoint_.settings().peer_timeout_ns;
  const Nanos patience_ns = std::min(timeout_ns / 4, kPatienceNs);
  const bool knocks = endpoint_.domain().setup().provider_watches_peers;
  const Nanos probe_after_ns = knocks ? std::min(patience_ns, kKnockAfterNs) : patience_ns;
  // What it sent before it went may still come as a retransmission, on another rail or path.
  if (gone_ && (!met_ || silence_ns_ >= patience_ns)) {
    fail(PluginError(abi::Status::kRemoteError, "the peer {} is gone: {}",
                     endpoint_.rail(0).describe_peer(peers_[0]), *gone_));
  } else if ((met_ || knocks) && !probing_ && !gone_ && silence_ns_ >= probe_after_ns) {
    probing_ = true;
    ++endpoint_.counters().probes;
    notify(knocks ? ConnectionNotice::Type::kKnock : ConnectionNotice::Type::kPing, probed_rail_);
  } else if (!knocks && silence_ns_ >= timeout_ns) {
    fail(PluginError(abi::Status::kRemoteError,
                     "the peer {} has not answered on {} for {} s (FI_SPINDRIFT_PEER_TIMEOUT)",
                     endpoint_.rail(probed_rail_).describe_peer(peers_[probed_rail_]),
                     endpoint_.rail_name(probed_rail_), static_cast<double>(timeout_ns) / kSecond));
  }
}

void Connection::forget(const Registration& registration) {
  for (Request* request = requests_.front(); request != nullptr; request = requests_.next(*request)) {
    for (const Part& part : request->parts()) {
      if (request->pending > 0 && part.registration == &registration) return abort();
    }
  }
}

void Connection::close() {
  if (unfinished_requests_ > 0) abort();
  if (met_ && !endpoint_.settings().no_close_message && endpoint_.is_open()) {
    ++endpoint_.counters().close_messages;
    endpoint_.connection_manager().say_gone({.token = token(), .to = peer_id_, .from = id()}, 0, peers_[0]);
  }
  detach();
  while (Request* request = requests_.front()) end(*request);
}

// libfabric cannot cancel a send, a write or a receive that has begun. Where one of those has the
// application's memory, only closing the endpoint takes it back.
void Connection::abort() {
  if (std::exchange(aborted_, true)) return;
  fail(PluginError(abi::Status::kInvalidUsage,
                   "the connection was aborted, by deregMr with requests in flight"));
  if (!endpoint_.is_open()) return;
  while (Operation* unposted = backlog_.pop_front()) endpoint_.destroy_operation(*unposted);
  endpoint_.cancel_receives(operations_);
  const auto lends_memory = [&] { return any_of(operations_, &Work::borrowed); };
  const auto deadline = std::chrono::steady_clock::now() + kAbortGrace;
  while (lends_memory() && std::chrono::steady_clock::now() < deadline) endpoint_.poll();
  if (lends_memory() || exposes_memory()) {
    endpoint_.shut(PluginError(abi::Status::kRemoteError,
                               "the endpoint was closed, to abort another of its connections"));
  }
  detach();
}

// A staging buffer that the peer may still write to is never released.
void Connection::detach() {
  while (Operation* unposted = backlog_.pop_front()) endpoint_.destroy_operation(*unposted);
  while (Operation* posted = operations_.pop_front()) endpoint_.adopt(*posted);
  for (Request* request = requests_.front(); request != nullptr; request = requests_.next(*request)) {
    for (Part& part : request->parts()) part.unmatched = false;
  }
}

}  // namespace spindrift::nccl
