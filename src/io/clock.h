#pragma once

#include <ctime>

#include "base/nanos.h"

namespace spindrift::io {

inline Nanos to_nanos(const timespec& time) { return time.tv_sec * kSecond + time.tv_nsec; }
inline timespec to_timespec(Nanos time) { return {.tv_sec = time / kSecond, .tv_nsec = time % kSecond}; }

inline Nanos read_clock(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return to_nanos(time);
}

inline Nanos now() { return read_clock(CLOCK_MONOTONIC); }

}  // namespace spindrift::io
