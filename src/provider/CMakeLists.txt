spindrift_layer(provider
  SOURCES
    address_vector.cpp
    atomic_calls.cpp
    completion_queue.cpp
    counter.cpp
    domain.cpp
    endpoint.cpp
    endpoint_options.cpp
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
set_target_properties(spindrift-fi PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/libfabric)
spindrift_plugin(spindrift-fi)

# Never in libfabric's own folder, where Open MPI 5 would pick it for every job on the machine.
install(TARGETS spindrift-fi LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/spindrift)
