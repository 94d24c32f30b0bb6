spindrift_test(stack
  SOURCES
    model.cpp
    model_access.cpp
    router_test.cpp
    simulation.cpp
    simulation_test.cpp
    virtual_endpoint.cpp
  LIBRARIES spindrift_runtime virtual_fabric)

find_package(benchmark QUIET)
if(benchmark_FOUND)
  add_executable(engine_costs EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/bench/engine/costs.cpp)
  set_target_properties(engine_costs PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  target_link_libraries(engine_costs PRIVATE spindrift_message spindrift_transport benchmark::benchmark_main)
endif()
