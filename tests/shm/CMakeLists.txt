spindrift_test(shm
  SOURCES contact_test.cpp failure_test.cpp harness.cpp malformed_test.cpp shortage_test.cpp single_copy_test.cpp
          sleep_test.cpp polling_overlap_test.cpp transfer_test.cpp uncached_test.cpp
  LIBRARIES spindrift_shm)
