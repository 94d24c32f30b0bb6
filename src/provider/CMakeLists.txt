spindrift_layer(provider
  SOURCES
    address_vector.cpp
    atomic_calls.cpp
    basic_endpoint.cpp
    completion_queue.cpp
    counter.cpp
    datagram_endpoint.cpp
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
  USES cuda runtime wire
  LIBRARIES PkgConfig::libfabric)

add_library(spindrift-fi MODULE entry_point.cpp)
target_link_libraries(spindrift-fi PRIVATE spindrift_provider)
target_compile_definitions(spindrift-fi PRIVATE
  SPINDRIFT_VERSION_MAJOR=${PROJECT_VERSION_MAJOR} SPINDRIFT_VERSION_MINOR=${PROJECT_VERSION_MINOR})
set_target_properties(spindrift-fi PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/libfabric)
spindrift_plugin(spindrift-fi)

# Never in libfabric's own folder, where Open MPI 5 would pick it for every job on the machine.
install(TARGETS spindrift-fi LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/spindrift)

# In a folder below the provider's, where libfabric looks only when `spindrift run` tells it to.
add_library(spindrift-efa-fi MODULE efa_alias.cpp)
target_link_libraries(spindrift-efa-fi PRIVATE PkgConfig::libfabric ${CMAKE_DL_LIBS})
set_target_properties(spindrift-efa-fi PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/libfabric/efa)
spindrift_plugin(spindrift-efa-fi)
add_dependencies(spindrift-fi spindrift-efa-fi)
install(TARGETS spindrift-efa-fi LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/spindrift/efa)
