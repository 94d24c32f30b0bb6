spindrift_test(base
  SOURCES
    base_test.cpp
  LIBRARIES spindrift_base)
