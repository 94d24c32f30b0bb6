#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "cli/doctor/probe_format.h"
#include "io/udp/path_sockets.h"
#include "runtime/settings.h"

namespace spindrift::cli::doctor {

struct Arrival {
  Message bytes;
  Locator source;
  Locator destination;  // without its port
  Nanos at = 0;         // by the wall clock, which the kernel stamps packets with
  int hops_left = 0;
};

// A UDP socket that tells all that the kernel knows of each datagram.
class ProbeSocket {
 public:
  static Result<ProbeSocket> open(const Locator& local);
  // On the last free port of the range, where a firewall that was opened too little shows.
  static Result<ProbeSocket> open_within(Locator local, io::PortRange ports);

  int fd() const { return socket_.get(); }
  const Locator& locator() const { return locator_; }

  std::optional<Arrival> receive() const;
  // From the address that was asked, so that it passes the firewalls that the question passed.
  void answer(const Arrival& question, ByteView bytes) const;

 private:
  FileDescriptor socket_;
  Locator locator_;
};

Locator bound_locator(int socket);

// Zero, or the error's number.
int send_datagram(int socket, const Locator& destination, ByteView bytes);

// Until one of them can be read, or `deadline` of io::now().
void wait_for_input(std::span<const int> sockets, Nanos deadline);

// As many as an endpoint wants on each of its rails.
std::size_t paths_of_rail(const runtime::Settings& settings, std::size_t rails);

// The sockets that an endpoint would have, less the rails that have no IP address.
struct EndpointSockets {
  std::vector<io::Interface> rails;
  std::vector<std::shared_ptr<io::PathSockets>> paths;  // of each rail
  ProbeSocket receiver;

  static Result<EndpointSockets> open(std::vector<io::Interface> rails, const runtime::Settings& settings);
};

}  // namespace spindrift::cli::doctor
