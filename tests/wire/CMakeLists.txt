spindrift_test(wire
  SOURCES
    version_2_test.cpp
  LIBRARIES spindrift_crypto spindrift_transport)
