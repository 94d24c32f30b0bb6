if(NOT TARGET spindrift-xdp)
  return()
endif()

spindrift_test(xdp SOURCES device_test.cpp frame_test.cpp steering_test.cpp LIBRARIES spindrift_xdp)

include(../support/pytest.cmake)
spindrift_pytest(xdp data_path mpi)

add_executable(bare EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/bench/xdp/bare.cpp)
set_target_properties(bare PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
target_link_libraries(bare PRIVATE spindrift_xdp)
