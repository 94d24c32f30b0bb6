#include "build_mark.h"

// In the comment section, which needs no symbol, and which the linker and `strip` both keep.
#ifndef __OPTIMIZE__
asm(".ident \"" SPINDRIFT_UNOPTIMISED_MARK "\"");
#endif
