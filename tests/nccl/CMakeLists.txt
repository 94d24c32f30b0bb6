include(../support/pytest.cmake)

# NCCL's side of the ABI. It takes only declarations from the plugin's layer.
add_library(nccl_host STATIC net.cpp proxy.cpp)
target_include_directories(nccl_host PUBLIC ${PROJECT_SOURCE_DIR}/tests ${PROJECT_BINARY_DIR}/layers/nccl)
target_link_libraries(nccl_host PUBLIC spindrift_base Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(nccl_host
  PRIVATE SPINDRIFT_NCCL_PLUGIN="$<TARGET_FILE:nccl-net-spindrift>"
  PUBLIC SPINDRIFT_PROVIDER_DIR="$<TARGET_FILE_DIR:spindrift-fi>")
target_compile_options(nccl_host PRIVATE ${SPINDRIFT_TEST_OPTIMISATION})
add_dependencies(nccl_host nccl-net-spindrift spindrift-fi)

spindrift_test(nccl
  SOURCES failure_test.cpp fixture.cpp hints_test.cpp lanes_test.cpp settings_test.cpp transfer_test.cpp
  LIBRARIES nccl_host PkgConfig::libfabric
  LABEL threaded)
target_compile_options(nccl_test PRIVATE -O0)

add_executable(nccl_driver driver.cpp)
target_link_libraries(nccl_driver PRIVATE nccl_host)
target_compile_options(nccl_driver PRIVATE -O1)

add_executable(nccl_all_reduce ${PROJECT_SOURCE_DIR}/bench/nccl/all_reduce.cpp)
target_link_libraries(nccl_all_reduce PRIVATE nccl_host)
target_compile_options(nccl_all_reduce PRIVATE -ftree-vectorize)

add_executable(nccl_stream EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/bench/nccl/stream.cpp)
target_link_libraries(nccl_stream PRIVATE nccl_host PkgConfig::libfabric)

# It is copied to other machines.
add_executable(real_nccl_all_reduce ${PROJECT_SOURCE_DIR}/examples/nccl/all_reduce.cpp)
target_link_libraries(real_nccl_all_reduce PRIVATE ${CMAKE_DL_LIBS} -static-libstdc++)

set_target_properties(nccl_driver nccl_all_reduce nccl_stream real_nccl_all_reduce
  PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

add_library(greedy-fi MODULE greedy_provider.cpp)
set_target_properties(greedy-fi PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/lib)
target_link_options(greedy-fi PRIVATE LINKER:-z,nodelete)

# NCCL wants the runtime's symbols under a version that is the library's name.
set(cuda_folder ${CMAKE_CURRENT_BINARY_DIR}/cuda)
add_library(cudart SHARED cuda_stand_in.cpp)
set_target_properties(cudart PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${cuda_folder} SOVERSION 11.0)
target_link_options(cudart PRIVATE LINKER:--default-symver)
file(MAKE_DIRECTORY ${cuda_folder})
foreach(link libcuda.so.1 libnvidia-ml.so.1)
  file(CREATE_LINK libcudart.so.11.0 ${cuda_folder}/${link} SYMBOLIC)
endforeach()

spindrift_pytest(nccl collectives devices guest rails real_nccl selection)
