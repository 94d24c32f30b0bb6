#pragma once

#include <poll.h>
#include <sys/resource.h>

#include <algorithm>
#include <string_view>
#include <vector>

namespace spindrift::shm {

inline constexpr std::string_view kFewDescriptorsLeft =
    "the last quarter of ulimit -n is left to the application";

// Whether a descriptor that was just opened may be kept. The kernel gives out the lowest free number, so a
// high one shows that few are left. So do the highest numbers being in use, where a low one filled a gap.
inline bool leaves_enough_descriptors(int newest) {
  constexpr rlim_t kMaxSample = 64;
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return true;
  const rlim_t reserve = limit.rlim_cur / 4;
  if (static_cast<rlim_t>(newest) >= limit.rlim_cur - reserve) return false;

  std::vector<pollfd> highest(std::min(reserve, kMaxSample));
  auto number = static_cast<int>(limit.rlim_cur);
  for (pollfd& entry : highest) entry.fd = --number;
  return poll(highest.data(), highest.size(), 0) < 0 ||
         2 * std::ranges::count(highest, POLLNVAL, &pollfd::revents) >= std::ssize(highest);
}

}  // namespace spindrift::shm
