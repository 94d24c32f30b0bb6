# Faults and strangers, on real sockets and processes, through libfabric's public API.
add_library(faults_rig OBJECT ../provider/node.cpp child.cpp crowd.cpp inspection.cpp steps.cpp tap.cpp)
target_include_directories(faults_rig PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(faults_rig PUBLIC spindrift_wire PkgConfig::libfabric GTest::gtest Threads::Threads)
target_compile_definitions(faults_rig PRIVATE SPINDRIFT_PROVIDER_DIR="$<TARGET_FILE_DIR:spindrift-fi>")
target_compile_options(faults_rig PRIVATE ${SPINDRIFT_TEST_OPTIMISATION})

spindrift_test(faults
  SOURCES closing_test.cpp datagram_test.cpp death_test.cpp guarded_test.cpp key_test.cpp memory_test.cpp
    mixed_test.cpp wire_test.cpp
  LIBRARIES faults_rig ${CMAKE_DL_LIBS})

spindrift_test(stress SOURCES stress_test.cpp LIBRARIES faults_rig LABEL threaded)

add_executable(exchange exchange.cpp)
add_executable(gauge EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/bench/resilience/gauge.cpp)
foreach(program exchange gauge)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  target_link_libraries(${program} PRIVATE faults_rig)
endforeach()

foreach(program faults_test stress_test exchange gauge)
  add_dependencies(${program} spindrift-fi)
endforeach()

add_library(pci_disguise MODULE pci_disguise.c)
set_target_properties(pci_disguise PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/lib)

include(../support/pytest.cmake)
spindrift_pytest(faults loopback networks)
