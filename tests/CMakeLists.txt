find_package(GTest REQUIRED)
include(GoogleTest)

# Optimising assertion macros takes longer than running them.
set(SPINDRIFT_TEST_OPTIMISATION $<IF:$<CXX_COMPILER_ID:Clang>,-O0,-Og>)

# spindrift_test(NAME SOURCES file... [LIBRARIES target...] [LABEL label]) builds NAME_test and registers its
# cases. Labels: unit (the default) also runs under ASan and UBSan; threaded under TSan as well.
function(spindrift_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "LABEL" "SOURCES;LIBRARIES")
  if(NOT arg_LABEL)
    set(arg_LABEL unit)
  endif()
  add_executable(${name}_test ${arg_SOURCES})
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name}_test PRIVATE ${arg_LIBRARIES} GTest::gtest_main)
  target_compile_options(${name}_test PRIVATE ${SPINDRIFT_TEST_OPTIMISATION})
  gtest_discover_tests(${name}_test TEST_PREFIX ${name}. DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
    PROPERTIES LABELS ${arg_LABEL} TIMEOUT 180)
endfunction()

foreach(folder IN LISTS SPINDRIFT_LAYERS ITEMS support stack fuzz lab mpi faults xdp doctor bench top packaging)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()
