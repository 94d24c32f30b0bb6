spindrift_test(transport
  SOURCES
    congestion_test.cpp
    controller_test.cpp
    delivery_test.cpp
    offload_test.cpp
    packet_size_test.cpp
    paths_test.cpp
    peers_test.cpp
    protection_test.cpp
    rails_test.cpp
  LIBRARIES spindrift_crypto virtual_fabric)
