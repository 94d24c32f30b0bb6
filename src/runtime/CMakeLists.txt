spindrift_layer(runtime
  SOURCES
    datagram_port.cpp
    endpoint.cpp
    endpoint_counters.cpp
    engine.cpp
    engine_task.cpp
    huge_page_memory.cpp
    identity.cpp
    log.cpp
    network.cpp
    peer_reaper.cpp
    pool_memory.cpp
    ring_io.cpp
    router.cpp
    settings.cpp
    settings_table.cpp
    socket_io.cpp
    sockets.cpp
    stats_file.cpp
  USES crypto io message shm transport
  LIBRARIES Threads::Threads)
