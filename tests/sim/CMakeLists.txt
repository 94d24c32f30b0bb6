spindrift_test(sim
  SOURCES
    collective_test.cpp
    fairness_test.cpp
    input_test.cpp
    parts_test.cpp
    quantity_test.cpp
    simulation_test.cpp
  LIBRARIES spindrift_sim_input)

include(../support/pytest.cmake)
spindrift_pytest(sim answer command examples)
