spindrift_layer(base
  SOURCES address.cpp crc32c.cpp fork_guard.cpp
  LIBRARIES fmt::fmt-header-only tl::expected tsl::robin_map Threads::Threads)
target_compile_definitions(spindrift_base PUBLIC SPINDRIFT_VERSION="${PROJECT_VERSION}")
