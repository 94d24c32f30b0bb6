find_path(OPEN_MPI_4_INCLUDE_DIR openmpi/orte/mca/schizo/schizo.h
  PATH_SUFFIXES openmpi-${CMAKE_SYSTEM_PROCESSOR} ../lib/${CMAKE_LIBRARY_ARCHITECTURE}/openmpi/include)
find_path(PMIX_INCLUDE_DIR pmix_common.h PATH_SUFFIXES ../lib/${CMAKE_LIBRARY_ARCHITECTURE}/pmix2/include)
if(NOT OPEN_MPI_4_INCLUDE_DIR OR NOT PMIX_INCLUDE_DIR)
  message(STATUS "Not checking our declarations of Open MPI: 4.1's internal headers or PMIx's are missing")
  return()
endif()

add_library(openmpi_declarations_check OBJECT declarations_check.cpp)
target_include_directories(openmpi_declarations_check SYSTEM PRIVATE
  ${OPEN_MPI_4_INCLUDE_DIR} ${OPEN_MPI_4_INCLUDE_DIR}/openmpi ${PMIX_INCLUDE_DIR})
target_compile_definitions(openmpi_declarations_check PRIVATE OMPI_SKIP_MPICXX)
target_link_libraries(openmpi_declarations_check PRIVATE spindrift_openmpi)
