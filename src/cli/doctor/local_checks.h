#pragma once

#include "cli/doctor/check.h"
#include "cli/info/host.h"

namespace spindrift::cli::doctor {

// The job that limits are judged for.
struct JobSize {
  unsigned hosts = 16;
  unsigned ranks_per_host = 0;  // zero: one for each CPU
};

Check check_libfabric(const info::Software& software);
Check check_mpi(const info::Software& software);
Check check_nccl(const info::Software& software);
Check check_environment(const info::Host& host);

Check check_interfaces(const info::Host& host);
Check check_coalescing(const info::Host& host);

Check check_socket_buffers(const info::Host& host);
Check check_limits(const info::Host& host, JobSize job);
Check check_bypass(const info::Host& host, JobSize job);
Check check_ports(const info::Host& host, JobSize job);
Check check_connection_tracking(const info::Host& host, JobSize job);

}  // namespace spindrift::cli::doctor
