spindrift_layer(provider
  SOURCES
    address_vector.cpp
    atomic_calls.cpp
    completion_queue.cpp
    counter.cpp
    domain.cpp
    endpoint.cpp
    event_queue.cpp
    fabric.cpp
    hints.cpp
    info.cpp
    memory_region.cpp
    message_calls.cpp
    nic.cpp
    placement.cpp
    poll_set.cpp
    reporter.cpp
    rma_calls.cpp
    supervised_job.cpp
    wake_signal.cpp
  USES runtime wire
  LIBRARIES PkgConfig::libfabric)

add_library(spindrift-fi MODULE entry_point.cpp)
target_link_libraries(spindrift-fi PRIVATE spindrift_provider)
target_compile_definitions(spindrift-fi PRIVATE
  SPINDRIFT_VERSION_MAJOR=${PROJECT_VERSION_MAJOR} SPINDRIFT_VERSION_MINOR=${PROJECT_VERSION_MINOR})
set_target_properties(spindrift-fi PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/libfabric
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# nodelete: a helper thread, or an fi_info that outlives libfabric's clean-up, may still use our code.
target_link_options(spindrift-fi PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,nodelete LINKER:--gc-sections)
if(NOT SPINDRIFT_SANITIZERS)
  # The host process may have loaded an older libstdc++.
  target_link_options(spindrift-fi PRIVATE LINKER:-z,defs -static-libstdc++)
endif()
