#pragma once

// The kernel's default for net.core.rmem_max and wmem_max, which most distributions leave alone.
#define SPINDRIFT_STOCK_BUFFER_LIMIT_BYTES 212992
