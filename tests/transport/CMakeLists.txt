spindrift_test(transport
  SOURCES
    congestion_test.cpp
    delivery_test.cpp
    paths_test.cpp
    peers_test.cpp
  LIBRARIES virtual_fabric)
