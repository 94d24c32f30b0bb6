#pragma once

#include <sys/socket.h>

#include "base/file_descriptor.h"
#include "cli/bench/plan.h"

namespace spindrift::cli::bench {

// The numeric addresses at the two ends of a connection.
struct Hosts {
  std::string own = "127.0.0.1";
  std::string peer = "127.0.0.1";
};

// On all addresses, if none is given.
FileDescriptor listen_on(const std::string& address, std::uint16_t port);
std::uint16_t port_of(const FileDescriptor& socket);

bool is_known_host(const std::string& name);

// A refusal is tried again until `patience_ns` has passed, since the listener may be starting.
FileDescriptor connect_to(const std::string& host, std::uint16_t port, Nanos patience_ns);

Hosts hosts_of(int socket);
// Without a port or a scope, and IPv4 as such. Empty unless it is an IP address.
std::string host_in(const sockaddr_storage& address);

}  // namespace spindrift::cli::bench
