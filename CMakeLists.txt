cmake_minimum_required(VERSION 3.25)
project(spindrift VERSION 0.1.0 LANGUAGES C CXX
  DESCRIPTION "A multipath reliable-datagram transport for MPI on any Ethernet")

option(BUILD_TESTING "Build the tests" ON)
set(SPINDRIFT_SANITIZERS "" CACHE STRING "Sanitizers to build with, as for -fsanitize=")

# CMake's own default is no optimisation, at a twentieth of the message rate.
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Release, Debug, RelWithDebInfo, MinSizeRel or None" FORCE)
endif()

include(GNUInstallDirs)
include(cmake/toolchain.cmake)
include(cmake/dependencies.cmake)
include(cmake/layers.cmake)
include(cmake/plugin.cmake)

foreach(layer IN LISTS SPINDRIFT_LAYERS)
  if(EXISTS ${PROJECT_SOURCE_DIR}/src/${layer}/CMakeLists.txt)
    add_subdirectory(src/${layer})
  endif()
endforeach()

add_subdirectory(packaging)

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
