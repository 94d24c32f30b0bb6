spindrift_layer(shm
  SOURCES carrier.cpp handshake.cpp inbound.cpp outbound.cpp peer_memory.cpp
          ring_writer.cpp segment.cpp switchboard.cpp uncached_copy.cpp
  USES link
  LIBRARIES Threads::Threads)
