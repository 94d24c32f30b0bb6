#pragma once

#include <string>
#include <tl/expected.hpp>
#include <utility>

namespace spindrift {

struct Error {
  std::string message;  // one line for the user, which names the cause
};

template <typename T = void>
using Result = tl::expected<T, Error>;

inline tl::unexpected<Error> fail(std::string message) { return tl::unexpected(Error{std::move(message)}); }

}  // namespace spindrift
