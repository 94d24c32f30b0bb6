// Preloaded on a stock host of the lab. The kernel has one limit on socket buffers for all namespaces, so a
// lower one can only be applied in each process.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>
#include <sys/socket.h>

#include "stock_limit.h"

int setsockopt(int socket, int level, int option, const void* value, socklen_t value_bytes) {
  __typeof__(setsockopt)* const next = dlsym(RTLD_NEXT, "setsockopt");
  unsigned wanted_bytes = 0;  // as the kernel reads it: -1 asks for the most
  const int sizes_a_buffer = level == SOL_SOCKET && (option == SO_RCVBUF || option == SO_SNDBUF);
  if (sizes_a_buffer && value != NULL && value_bytes >= sizeof(wanted_bytes)) {
    memcpy(&wanted_bytes, value, sizeof(wanted_bytes));
  }
  const unsigned limit_bytes = SPINDRIFT_STOCK_BUFFER_LIMIT_BYTES;
  if (wanted_bytes > limit_bytes) return next(socket, level, option, &limit_bytes, sizeof(limit_bytes));
  return next(socket, level, option, value, value_bytes);
}
