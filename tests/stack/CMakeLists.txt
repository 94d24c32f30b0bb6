spindrift_test(stack
  SOURCES
    messages_test.cpp
  LIBRARIES spindrift_message virtual_fabric)
