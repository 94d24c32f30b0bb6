spindrift_test(wire
  SOURCES
    version_1_test.cpp
  LIBRARIES spindrift_crypto spindrift_transport)
