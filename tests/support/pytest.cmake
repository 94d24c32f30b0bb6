include_guard(GLOBAL)

# The distribution's interpreter comes first, since its packages give pytest and mpi4py.
find_program(SPINDRIFT_PYTHON python3 HINTS /usr/bin)

# spindrift_pytest(LABEL NAME...) registers test_NAME.py of the current folder as the test LABEL.NAME.
function(spindrift_pytest label)
  foreach(name IN LISTS ARGN)
    add_test(NAME ${label}.${name}
      COMMAND ${SPINDRIFT_PYTHON} -B -m pytest ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py)
    # An MPI job needs every core, or its ranks starve each other.
    set_tests_properties(${label}.${name} PROPERTIES
      ENVIRONMENT SPINDRIFT_BUILD_DIR=${PROJECT_BINARY_DIR}
      LABELS ${label} RUN_SERIAL TRUE SKIP_RETURN_CODE 77 TIMEOUT 600)
  endforeach()
endfunction()
