# The command shares route.h, and nothing else.
add_library(spindrift_openmpi_route INTERFACE)
configure_file(route.h ${PROJECT_BINARY_DIR}/layers/openmpi_route/openmpi/route.h COPYONLY)
target_include_directories(spindrift_openmpi_route INTERFACE ${PROJECT_BINARY_DIR}/layers/openmpi_route)

# Components that Open MPI loads. They need 4.1's internal headers, which Debian's libopenmpi-dev has.
find_path(OPEN_MPI_4_INCLUDE_DIR openmpi/orte/mca/schizo/schizo.h
  PATH_SUFFIXES openmpi-${CMAKE_SYSTEM_PROCESSOR} ../lib/${CMAKE_LIBRARY_ARCHITECTURE}/openmpi/include)
find_library(OPEN_MPI_4_OPAL_LIBRARY libopen-pal.so.40 PATH_SUFFIXES openmpi/lib)
find_library(OPEN_MPI_4_LIBRARY libmpi.so.40 PATH_SUFFIXES openmpi/lib)
if(NOT OPEN_MPI_4_INCLUDE_DIR OR NOT OPEN_MPI_4_OPAL_LIBRARY OR NOT OPEN_MPI_4_LIBRARY)
  message(STATUS "Open MPI 4.1's internal headers were not found: its jobs will take the slower btl/ofi")
  return()
endif()

spindrift_layer(openmpi SOURCES btl.cpp port.cpp USES base LIBRARIES ${OPEN_MPI_4_OPAL_LIBRARY} ${CMAKE_DL_LIBS})
target_link_libraries(spindrift_openmpi PRIVATE PkgConfig::libfabric)
target_include_directories(spindrift_openmpi SYSTEM PUBLIC ${OPEN_MPI_4_INCLUDE_DIR} ${OPEN_MPI_4_INCLUDE_DIR}/openmpi)
target_compile_definitions(spindrift_openmpi PUBLIC OMPI_SKIP_MPICXX)

foreach(framework btl hook osc schizo)
  set(component mca_${framework}_spindrift)
  add_library(${component} MODULE ${framework}_component.cpp)
  target_link_libraries(${component} PRIVATE spindrift_openmpi)
  # Launchers load the selector too, and Open MPI 5 two others: they must be spared what they lack.
  target_link_options(${component} PRIVATE LINKER:--as-needed)
  set_target_properties(${component} PROPERTIES
    PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/spindrift-openmpi)
  spindrift_plugin(${component})
  install(TARGETS ${component} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/spindrift-openmpi)
endforeach()
target_link_libraries(mca_osc_spindrift PRIVATE ${OPEN_MPI_4_LIBRARY})
