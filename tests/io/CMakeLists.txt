spindrift_test(io
  SOURCES
    interface_test.cpp
    udp_test.cpp
  LIBRARIES spindrift_io)
