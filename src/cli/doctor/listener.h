#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/doctor/probe_sockets.h"

namespace spindrift::cli::doctor {

// Answers one caller at a time, who has the token, and keeps nothing but a fixed table of counts.
class ProbeListener {
 public:
  // On every address of the host, since its name may belong to another network than the job's. Port zero
  // takes a free one.
  static Result<ProbeListener> open(std::uint16_t port, std::string token);

  std::uint16_t port() const { return doors_.front().locator().port; }

  // The name and address of the caller that finished a probe, if one did. A probe that is under way at the
  // deadline gets one more minute.
  std::optional<std::string> serve(const EndpointSockets& endpoint, const Introduction& ours, Nanos deadline);
  // Until a caller has finished, or `descriptor` can be read.
  void serve_until_readable(const EndpointSockets& endpoint, const Introduction& ours, int descriptor);

 private:
  struct Session {
    std::uint64_t id = 0;
    std::string caller;
    Nanos heard_at = 0;
    bool finished = false;
    std::array<Tally, Locators::kMost> tallies;
  };

  bool is_busy() const;
  bool is_finished() const { return session_ && session_->finished; }
  // Waits for a moment at most.
  void answer_arrivals(const EndpointSockets& endpoint, const Introduction& ours);
  void answer_question(const ProbeSocket& socket, const Arrival& arrival, const Introduction& ours);
  void answer_probe(const EndpointSockets& endpoint, const Arrival& arrival);

  std::string token_;
  std::vector<ProbeSocket> doors_;
  // TCP, never accepted. A caller that can connect, but gets no datagram through, has met a firewall.
  std::vector<FileDescriptor> beacons_;
  std::optional<Session> session_;
};

}  // namespace spindrift::cli::doctor
