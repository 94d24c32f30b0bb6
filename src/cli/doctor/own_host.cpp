#include "cli/doctor/own_host.h"

#include <fmt/format.h>

#include <algorithm>

#include "cli/doctor/output.h"
#include "runtime/identity.h"
#include "wire/address_format.h"

namespace spindrift::cli::doctor {
namespace {

void add_software(const info::Software& software, Facts& facts) {
  if (software.provider) facts[kProviderFact] = *software.provider;
  if (software.libfabric) facts["libfabric"] = software.libfabric->version();
  facts["NCCL"] = software.nccl ? software.nccl->version() : "absent";
  facts["MPI"] = "absent";
  for (const info::Mpi& mpi : software.mpis) {
    if (!mpi.is_default) continue;
    facts["MPI"] = mpi.name;
    if (mpi.own_libfabric) facts["libfabric"] = mpi.own_libfabric->version();
  }
}

void add_rails(std::vector<io::Interface> rails, Facts& facts) {
  std::erase_if(rails, [](const io::Interface& rail) { return rail.standby || rail.loopback; });
  if (rails.empty()) return;
  const Locator::Type family = rails.front().locator.type;
  facts[kFamilyFact] = family == Locator::Type::kIpv4   ? "IPv4"
                       : family == Locator::Type::kIpv6 ? "IPv6"
                                                        : "MAC";
  facts["number of rails"] = std::to_string(rails.size());
  facts[kMtuFact] = std::to_string(std::ranges::min(rails, {}, &io::Interface::mtu).mtu);
  if (const auto speed = std::ranges::min(rails, {}, &io::Interface::bits_per_second).bits_per_second;
      speed != 0)
    facts["link speed"] = info::format_speed(speed);
}

}  // namespace

Checks check_this_host(const info::Host& host, JobSize job) {
  if (job.ranks_per_host == 0) job.ranks_per_host = host.cpus;
  return {check_libfabric(host.software),
          check_mpi(host.software),
          check_nccl(host.software),
          check_environment(host),
          check_interfaces(host),
          check_coalescing(host),
          check_bypass(host, job),
          check_socket_buffers(host),
          check_limits(host, job),
          check_ports(host, job),
          check_connection_tracking(host, job)};
}

Introduction introduce(const info::Host& host, const EndpointSockets& endpoint, const Checks& checks) {
  Introduction ours{.wire_version = wire::kVersion,
                    .key_fingerprint = host.in_effect.key_fingerprint(),
                    .host_hash = runtime::host_hash(),
                    .has_errors = worst_of(checks) == Severity::kError ? 1U : 0U};
  for (std::size_t index = 0; index < endpoint.rails.size(); ++index) {
    const io::Interface& rail = endpoint.rails[index];
    Locator locator = rail.locator;
    locator.port = endpoint.receiver.locator().port;
    ours.rails.add(locator);
    ours.mtus[index] = static_cast<std::uint16_t>(std::min<std::uint32_t>(rail.mtu, UINT16_MAX));
    if (rail.standby) ours.standby_rails |= static_cast<std::uint8_t>(1U << index);
  }
  Words ids;
  for (const Finding& finding : findings_of(checks)) {
    if (!contains(ids, finding.id)) ids.push_back(finding.id);
  }
  store(host.name, ours.name);
  store(host.software.provider.value_or("").string(), ours.provider);
  store(join(ids, ", "), ours.findings);
  return ours;
}

Facts facts_of(const info::Host& host) {
  const std::uint16_t key = host.in_effect.key_fingerprint();
  Facts facts{{"release of Spindrift", SPINDRIFT_VERSION},
              {kWireFormatFact, std::to_string(wire::kVersion)},
              {kKeyFact, key == 0 ? "absent" : fmt::format("one with the fingerprint {:04x}", key)},
              {"architecture", host.machine},
              {kKernelFact, host.kernel},
              {kCpusFact, std::to_string(host.cpus)}};
  add_software(host.software, facts);
  if (host.rails) add_rails(*host.rails, facts);
  return facts;
}

}  // namespace spindrift::cli::doctor
