#pragma once

// What a process that was started under `spindrift run` tells it and its user. Elsewhere these do nothing.

namespace spindrift::provider {

// libfabric loads even the providers that FI_PROVIDER hides, which is the one chance to say so.
void warn_if_hidden_from_job();

// A rank that is killed writes no counters, so it leaves this proof of its route beforehand.
void mark_job_folder();

}  // namespace spindrift::provider
