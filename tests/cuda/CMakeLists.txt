add_library(cuda_stand_in SHARED stand_in.cpp)
target_include_directories(cuda_stand_in PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(cuda_stand_in PRIVATE spindrift_cuda)
set_target_properties(cuda_stand_in PROPERTIES OUTPUT_NAME cuda SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/lib/cuda)

add_library(cuda_buffers OBJECT buffer.cpp)
target_link_libraries(cuda_buffers PUBLIC faults_rig spindrift_cuda)

spindrift_test(cuda SOURCES refusal_test.cpp transfer_test.cpp LIBRARIES cuda_buffers faults_rig LABEL threaded)

add_executable(beside_host ${PROJECT_SOURCE_DIR}/bench/cuda/beside_host.cpp)
set_target_properties(beside_host PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
target_link_libraries(beside_host PRIVATE cuda_buffers faults_rig)

foreach(program cuda_test beside_host)
  add_dependencies(${program} cuda_stand_in spindrift-fi)
endforeach()

find_path(SPINDRIFT_CUDA_HEADERS cuda.h HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES include)
if(SPINDRIFT_CUDA_HEADERS)
  add_library(cuda_declarations_check OBJECT declarations_check.cpp)
  target_include_directories(cuda_declarations_check PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_include_directories(cuda_declarations_check SYSTEM PRIVATE ${SPINDRIFT_CUDA_HEADERS})
  target_link_libraries(cuda_declarations_check PRIVATE spindrift_cuda)
  add_dependencies(cuda_test cuda_declarations_check)
else()
  message(STATUS "Not checking our declarations of the CUDA driver: there is no cuda.h")
endif()
