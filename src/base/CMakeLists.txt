# Instrumenting fmt would take longer than all the rest.
if(SPINDRIFT_SANITIZERS)
  set(fmt_library fmt::fmt)
else()
  set(fmt_library fmt::fmt-header-only)
endif()

spindrift_layer(base
  SOURCES address.cpp crc32c.cpp fork_guard.cpp packets.cpp pool.cpp quantity.cpp
  LIBRARIES ${fmt_library} tl::expected tsl::robin_map Threads::Threads)
target_compile_definitions(spindrift_base PUBLIC SPINDRIFT_VERSION="${PROJECT_VERSION}")
