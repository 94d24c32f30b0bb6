include(../support/pytest.cmake)

# NCCL's side of the ABI. It takes only the ABI's declarations from the plugin's layer.
add_library(nccl_host STATIC net.cpp proxy.cpp)
target_include_directories(nccl_host PUBLIC ${PROJECT_SOURCE_DIR}/tests ${PROJECT_BINARY_DIR}/layers/nccl)
target_link_libraries(nccl_host PUBLIC spindrift_base Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(nccl_host
  PRIVATE SPINDRIFT_NCCL_PLUGIN="$<TARGET_FILE:nccl-net-spindrift>"
  PUBLIC SPINDRIFT_PROVIDER_DIR="$<TARGET_FILE_DIR:spindrift-fi>")
target_compile_options(nccl_host PRIVATE ${SPINDRIFT_TEST_OPTIMISATION})
add_dependencies(nccl_host nccl-net-spindrift spindrift-fi)

spindrift_test(nccl
  SOURCES failure_test.cpp fixture.cpp settings_test.cpp transfer_test.cpp
  LIBRARIES nccl_host)
target_compile_options(nccl_test PRIVATE -O0)

add_executable(nccl_driver driver.cpp)
set_target_properties(nccl_driver PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
target_link_libraries(nccl_driver PRIVATE nccl_host)
target_compile_options(nccl_driver PRIVATE -O1)

spindrift_pytest(nccl collectives devices selection)

add_executable(nccl_stream EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/bench/nccl/stream.cpp)
set_target_properties(nccl_stream PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
target_link_libraries(nccl_stream PRIVATE nccl_host PkgConfig::libfabric)
