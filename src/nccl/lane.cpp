#include "nccl/lane.h"

#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <sys/eventfd.h>

#include <array>
#include <cerrno>
#include <utility>

#include "base/signals_blocked.h"
#include "nccl/libfabric.h"

namespace spindrift::nccl {
namespace {

// Longer than the gaps of a running collective, in which a wake-up would cost more than it saves.
constexpr auto kLaneSpin = std::chrono::microseconds(500);

}  // namespace

Lane::Lane(const Domain& domain, std::size_t index)
    : rail_(std::in_place, domain, index, FI_WAIT_FD), doorbell_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!doorbell_.valid()) check_call(-errno, "eventfd");
  const AllSignalsBlocked blocked;
  thread_ = std::thread(&Lane::run, this);
  pthread_setname_np(thread_.native_handle(),
                     fmt::format("nccl-lane-{}", index - domain.device().rails.size()).c_str());
}

void Lane::post(Operation& operation) {
  std::unique_lock lock(mutex_);
  handed_.push_back(&operation);
  has_handed_ = true;
  const bool rings = std::exchange(asleep_, false);
  lock.unlock();
  if (rings) eventfd_write(doorbell_.get(), 1);
}

bool Lane::collect(News& news) {
  if (!has_news_) return false;
  news.entries.clear();
  news.errors.clear();
  const std::lock_guard lock(mutex_);
  std::swap(news, news_);
  has_news_ = false;
  return true;
}

void Lane::stop() {
  std::call_once(stopped_, [&] {
    stopping_ = true;
    eventfd_write(doorbell_.get(), 1);
    thread_.join();
  });
}

void Lane::begin_closing(bool lingers) {
  lingers_ = lingers;
  closing_ = true;
  stopping_ = true;
  eventfd_write(doorbell_.get(), 1);
}

const std::string& Lane::finish_closing() {
  stop();
  close_rail();  // if the thread had ended before
  return last_counters_;
}

void Lane::close_rail() {
  if (!rail_) return;
  last_counters_ = fmt::format("{} sleeps={}", rail_->describe_counters(), sleeps_);
  if (!lingers_) rail_->give_up();
  rail_.reset();
}

void Lane::run() try {
  for (auto worked_at = std::chrono::steady_clock::time_point(); !stopping_;) {
    if (work()) {
      worked_at = std::chrono::steady_clock::now();
    } else if (std::chrono::steady_clock::now() - worked_at < kLaneSpin) {
      sched_yield();
    } else {
      sleep();
    }
  }
  if (closing_) close_rail();
} catch (const std::exception& error) {
  fresh_.breakdown = PluginError(abi::Status::kSystemError, "a lane has failed: {}", error.what());
  publish();
}

// Returns whether anything was posted or has completed.
bool Lane::work() {
  if (has_handed_) {
    const std::lock_guard lock(mutex_);
    unposted_.insert(unposted_.end(), handed_.begin(), handed_.end());
    handed_.clear();
    has_handed_ = false;
  }
  bool posted = false;
  for (; !unposted_.empty(); unposted_.pop_front(), posted = true) {
    const int error = static_cast<int>(-rail_->post(*unposted_.front()));
    if (error == FI_EAGAIN) break;
    if (error != 0) fresh_.errors.push_back({unposted_.front(), error, libfabric().strerror(error)});
  }

  std::array<fi_cq_data_entry, 16> entries;
  if (const ssize_t count = rail_->read(entries); count < 0) {
    fresh_.errors.push_back(rail_->read_error());
  } else {
    fresh_.entries.assign(entries.begin(), entries.begin() + count);
  }
  if (fresh_.empty()) return posted;
  publish();
  return true;
}

void Lane::publish() {
  const std::lock_guard lock(mutex_);
  news_.entries.insert(news_.entries.end(), fresh_.entries.begin(), fresh_.entries.end());
  news_.errors.insert(news_.errors.end(), fresh_.errors.begin(), fresh_.errors.end());
  news_.breakdown = fresh_.breakdown;
  has_news_ = true;
  fresh_.entries.clear();
  fresh_.errors.clear();
}

void Lane::sleep() {
  const std::optional<int> queue = rail_->prepare_to_sleep();
  if (!queue) return;
  {
    const std::lock_guard lock(mutex_);
    if (has_handed_) return;
    asleep_ = true;
  }
  ++sleeps_;
  std::array<pollfd, 2> waits = {{{doorbell_.get(), POLLIN}, {*queue, POLLIN}}};
  // Nothing says when a provider that has refused a post has room again.
  poll(waits.data(), waits.size(), unposted_.empty() ? -1 : 1);
  if (eventfd_t rings = 0; waits[0].revents != 0) eventfd_read(doorbell_.get(), &rings);
  const std::lock_guard lock(mutex_);
  asleep_ = false;
}

}  // namespace spindrift::nccl
