#pragma once

// Ways to look into the provider from outside.

#include <cstdint>
#include <string>
#include <string_view>

#include "base/address.h"
#include "provider/node.h"

namespace spindrift::test {

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
inline constexpr bool kSanitized = true;
#else
inline constexpr bool kSanitized = false;
#endif

Address decode(const Name& name);
// The same endpoint, as if it were at `place`.
Name moved(const Name& name, const Locator& place);

// What this process has allocated and not freed, the provider included.
std::int64_t heap_bytes();

// A folder for the counters of the endpoints that open from now on, and for keys.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  // Of an endpoint that has closed.
  std::uint64_t counter(const Name& endpoint, std::string_view name) const;
  // For the domains that open from now on.
  void use_key(char digit) const;

 private:
  std::string folder_;
};

}  // namespace spindrift::test
