spindrift_test(runtime
  SOURCES
    settings_test.cpp
  LIBRARIES spindrift_runtime)
