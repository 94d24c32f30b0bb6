#pragma once

// The text that a plugin's file holds if it was compiled without optimisation. `spindrift doctor` looks for
// it.
#define SPINDRIFT_UNOPTIMISED_MARK "Spindrift: compiled without optimisation"
