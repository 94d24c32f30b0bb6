# The command shares route.h, and nothing else.
add_library(spindrift_openmpi_route INTERFACE)
configure_file(route.h ${PROJECT_BINARY_DIR}/layers/openmpi_route/openmpi/route.h COPYONLY)
target_include_directories(spindrift_openmpi_route INTERFACE ${PROJECT_BINARY_DIR}/layers/openmpi_route)

# Components that Open MPI loads.
spindrift_layer(openmpi SOURCES btl.cpp library.cpp port.cpp USES base LIBRARIES ${CMAKE_DL_LIBS})
target_link_libraries(spindrift_openmpi PRIVATE PkgConfig::libfabric)

foreach(framework btl hook osc)
  set(component mca_${framework}_spindrift)
  add_library(${component} MODULE ${framework}_component.cpp)
  target_link_libraries(${component} PRIVATE spindrift_openmpi)
  # Only the BTL needs libfabric.
  target_link_options(${component} PRIVATE LINKER:--as-needed)
  set_target_properties(${component} PROPERTIES
    PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/spindrift-openmpi)
  spindrift_plugin(${component})
  install(TARGETS ${component} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/spindrift-openmpi)
endforeach()
