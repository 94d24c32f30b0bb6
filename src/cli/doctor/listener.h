#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/doctor/probe_sockets.h"

namespace spindrift::cli::doctor {

// Answers one caller at a time, and keeps nothing but a fixed table of counts.
class Listener {
 public:
  // On every address of the host, since its name may belong to another network than the job's.
  static Result<Listener> open(std::uint16_t port);

  // The name and address of the caller that finished a probe, if one did. A probe that is under way at the
  // deadline gets one more minute.
  std::optional<std::string> serve(const EndpointSockets& endpoint, const Introduction& ours, Nanos deadline);

 private:
  struct Session {
    std::uint64_t id = 0;
    std::string caller;
    Nanos heard_at = 0;
    bool finished = false;
    std::array<Tally, Locators::kMost> tallies;
  };

  bool is_busy() const;
  void answer_question(const ProbeSocket& socket, const Arrival& arrival, const Introduction& ours);
  void answer_probe(const EndpointSockets& endpoint, const Arrival& arrival);

  std::vector<ProbeSocket> doors_;
  // TCP, never accepted. A caller that can connect, but gets no datagram through, has met a firewall.
  std::vector<FileDescriptor> beacons_;
  std::optional<Session> session_;
};

}  // namespace spindrift::cli::doctor
