spindrift_layer(base
  SOURCES address.cpp crc32c.cpp
  LIBRARIES fmt::fmt-header-only tl::expected tsl::robin_map)
target_compile_definitions(spindrift_base PUBLIC SPINDRIFT_VERSION="${PROJECT_VERSION}")
