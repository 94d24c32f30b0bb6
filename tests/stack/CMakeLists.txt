spindrift_test(stack
  SOURCES
    model.cpp
    model_access.cpp
    simulation.cpp
    simulation_test.cpp
    virtual_endpoint.cpp
  LIBRARIES spindrift_runtime virtual_fabric)
