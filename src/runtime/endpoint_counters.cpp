// An endpoint's counters, while it runs and when it closes.

#include "io/clock.h"
#include "runtime/endpoint.h"
#include "runtime/log.h"

namespace spindrift::runtime {

// A job is worth running even if nobody can watch it.
void Endpoint::start_live_counters() {
  auto live = LiveCounters::open([this](Nanos now) { return compose_snapshot(now); });
  const Result<> attached = live.and_then([&](const auto& task) { return engine_.attach(*task); });
  if (attached) {
    live_counters_ = std::move(*live);
  } else {
    warn("`spindrift top` will not see this endpoint: " + attached.error().message);
  }
}

std::optional<std::string> Endpoint::compose_snapshot(Nanos now) {
  if (!survey_) survey_ = std::make_unique<PeerSurvey>();
  if (!survey_->advance(network_->transport(), now)) return std::nullopt;
  StatsFile stats = counters();
  stats.begin_section("now");
  std::exchange(survey_, nullptr)->report(stats);
  return stats.json();
}

StatsFile Endpoint::counters() const {
  StatsFile stats;
  stats.text("interface", interface_name_);
  stats.text("address", to_string(address().locators[0]));
  stats.count("age_us", (io::now() - opened_at_) / kMicrosecond);
  network_->report(stats);
  stats.begin_section("shm");
  if (shm_) shm_->report(stats);
  stats.begin_section("messages");
  messenger_->report(stats);
  stats.count("bytes_to_self", router_.self().bytes_delivered());
  stats.begin_section("memory");
  stats.count("reserved_huge_page_bytes", huge_pages_ ? huge_pages_->reserved_bytes() : 0);
  stats.count("transparent_huge_page_bytes", huge_pages_ ? huge_pages_->transparent_bytes() : 0);
  return stats;
}

void Endpoint::write_counters() const {
  if (const Result<> written = counters().write_to(settings_.stats_dir); !written)
    warn(written.error().message);
}

}  // namespace spindrift::runtime
