spindrift_test(message
  SOURCES
    atomic_test.cpp
    credit_test.cpp
    failure_test.cpp
    fake_network.cpp
    malformed_test.cpp
    node.cpp
    random_test.cpp
    receive_test.cpp
    rma_test.cpp
    send_test.cpp
  LIBRARIES spindrift_message Threads::Threads)
