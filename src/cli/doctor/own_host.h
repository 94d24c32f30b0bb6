#pragma once

#include <map>
#include <string>

#include "cli/doctor/local_checks.h"
#include "cli/doctor/probe_sockets.h"

// What this host finds of itself, and tells others.
namespace spindrift::cli::doctor {

Checks check_this_host(const info::Host& host, JobSize job);
Introduction introduce(const info::Host& host, const EndpointSockets& endpoint, const Checks& checks);

// By name, what the hosts of a job should have in common. One that cannot be told is left out.
using Facts = std::map<std::string, std::string>;
Facts facts_of(const info::Host& host);

// The names of those whose differences are not judged like the rest.
inline constexpr const char* kWireFormatFact = "wire format";
inline constexpr const char* kKeyFact = "key";
inline constexpr const char* kFamilyFact = "address family";
inline constexpr const char* kProviderFact = "provider";
inline constexpr const char* kMtuFact = "MTU";
inline constexpr const char* kKernelFact = "kernel";
inline constexpr const char* kCpusFact = "number of CPUs";

}  // namespace spindrift::cli::doctor
