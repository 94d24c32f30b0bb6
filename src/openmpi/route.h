#pragma once

// What `spindrift run` tells every Open MPI, since it cannot always know which one a script will start.

namespace spindrift::openmpi {

// The comma means nothing to Open MPI, and tells our default from a user's own choice of "cm".
inline constexpr const char* kDefaultPml = "cm,";
inline constexpr const char* kDefaultBtls = "self,ofi";
inline constexpr const char* kDefaultOscs = "^ucx";

}  // namespace spindrift::openmpi
