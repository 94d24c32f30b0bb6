#pragma once

// Where endpoints can live, given the settings and the names and addresses that the application gave.

#include <cstdint>
#include <optional>
#include <vector>

#include "base/result.h"
#include "io/interface.h"
#include "provider/hints.h"
#include "runtime/settings.h"
#include "wire/address_format.h"

namespace spindrift::provider {

// The interfaces of one domain: a single one, or a bond.
using Rails = std::vector<io::Interface>;

struct Placement {
  runtime::Settings settings;
  std::vector<Rails> domains;  // best first, at least one, with the port that was asked for
  std::optional<wire::EncodedAddress> destination;
};

// The last three are fi_getinfo's. A mistake in the settings is also shown to the user, once.
Result<Placement> place(const Hints& hints, const char* node = nullptr, const char* service = nullptr,
                        std::uint64_t flags = 0);

// Its subnets, with commas.
std::string fabric_name_of(const Rails& rails);

}  // namespace spindrift::provider
