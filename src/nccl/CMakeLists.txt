spindrift_layer(nccl
  SOURCES
    catalogue.cpp
    connection.cpp
    connection_manager.cpp
    devices.cpp
    domain.cpp
    endpoint.cpp
    handlers_kept.cpp
    lane.cpp
    lane_count.cpp
    libfabric.cpp
    log.cpp
    pci.cpp
    plugin.cpp
    progress_thread.cpp
    rail_endpoint.cpp
    rdma.cpp
    registered_pool.cpp
    sendrecv.cpp
    settings.cpp
    setup.cpp
    staging.cpp
  USES base
  LIBRARIES Threads::Threads ${CMAKE_DL_LIBS})
# libfabric is loaded at run time: see libfabric.h.
target_include_directories(spindrift_nccl SYSTEM PUBLIC ${libfabric_INCLUDE_DIRS})

add_library(nccl-net-spindrift MODULE entry_points.cpp)
target_link_libraries(nccl-net-spindrift PRIVATE spindrift_nccl)
spindrift_plugin(nccl-net-spindrift)

# A folder for LD_LIBRARY_PATH. NCCL loads libnccl-net.so unasked, and RCCL librccl-net.so, so they stay out of
# the default folders.
set(link_folder ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/spindrift-nccl)
file(MAKE_DIRECTORY ${link_folder})
foreach(link libnccl-net.so libnccl-net-spindrift.so librccl-net.so librccl-net-spindrift.so)
  file(CREATE_LINK ../libnccl-net-spindrift.so ${link_folder}/${link} SYMBOLIC)
endforeach()
install(TARGETS nccl-net-spindrift LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(DIRECTORY ${link_folder} DESTINATION ${CMAKE_INSTALL_LIBDIR})
