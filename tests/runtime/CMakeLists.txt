spindrift_test(runtime
  SOURCES
    huge_page_test.cpp poll_policy_test.cpp
    settings_test.cpp
  LIBRARIES spindrift_runtime)
