#pragma once

#include <string>

// What a process that was started under `spindrift run` tells it and its user. Elsewhere these do nothing.

namespace spindrift::provider {

// libfabric loads even the providers that FI_PROVIDER hides, which is the one chance to say so.
void warn_if_hidden_from_job();

// A rank that is killed writes no counters, so it leaves this proof of its route beforehand.
void mark_job_folder();

bool is_supervised();

// Where `spindrift run --stats` collects counters. Empty if it does not, or if this process cannot write
// there.
std::string job_counters_folder();

// As far as the launcher's variables tell.
bool job_spans_hosts();

}  // namespace spindrift::provider
