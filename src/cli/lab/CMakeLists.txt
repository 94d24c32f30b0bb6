target_sources(spindrift_cli PRIVATE
  delay_line.cpp
  faults.cpp
  host_shell.cpp
  lab.cpp
  namespaces.cpp
  quantities.cpp
  status.cpp
  stock_host.cpp
  topology.cpp)

# It is preloaded into programs that have no sanitizer's runtime.
add_library(spindrift-stock-buffers MODULE stock_buffers.c)
target_compile_options(spindrift-stock-buffers PRIVATE -fno-sanitize=all)
target_link_options(spindrift-stock-buffers PRIVATE -fno-sanitize=all)
target_link_libraries(spindrift-stock-buffers PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(spindrift-stock-buffers PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/spindrift)
install(TARGETS spindrift-stock-buffers LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/spindrift)
add_dependencies(spindrift_cli spindrift-stock-buffers)
