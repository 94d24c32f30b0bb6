spindrift_layer(runtime
  SOURCES
    engine_task.cpp
    datagram_port.cpp
    peer_reaper.cpp
    endpoint.cpp
    endpoint_counters.cpp
    engine.cpp
    huge_page_memory.cpp
    identity.cpp
    log.cpp
    network.cpp
    network_bypass.cpp
    network_sockets.cpp
    pool_memory.cpp
    router.cpp
    settings.cpp
    settings_table.cpp
    stats_file.cpp
  USES crypto io message shm transport
  LIBRARIES Threads::Threads)
