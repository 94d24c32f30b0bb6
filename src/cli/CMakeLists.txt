include(GNUInstallDirs)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
# Its CMake package would link a shared library, which the command can do without.
find_path(TOMLPLUSPLUS_INCLUDE_DIR toml++/toml.h REQUIRED)

spindrift_layer(cli USES runtime sim_input openmpi_route LIBRARIES nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
foreach(folder cluster lab report run sim system)
  add_subdirectory(${folder})
endforeach()
target_include_directories(spindrift_cli SYSTEM PRIVATE ${TOMLPLUSPLUS_INCLUDE_DIR})
target_compile_definitions(spindrift_cli PRIVATE SPINDRIFT_INSTALL_LIBDIR="${CMAKE_INSTALL_LIBDIR}")

add_executable(spindrift
  commands/bench_command.cpp
  commands/doctor_command.cpp
  commands/host_options.cpp
  commands/info_command.cpp
  commands/keygen_command.cpp
  commands/lab_commands.cpp
  commands/main.cpp
  commands/run_command.cpp
  commands/sim_command.cpp
  commands/suggestion.cpp
  commands/top_command.cpp)
target_link_libraries(spindrift PRIVATE spindrift_cli CLI11::CLI11)
install(TARGETS spindrift)

# Nothing here is on a data path, and optimising it would double its share of the build.
target_compile_options(spindrift_cli PRIVATE -O0)
target_compile_options(spindrift PRIVATE -O0)

# spindrift_tool(NAME SOURCES file... [LIBRARIES target...]) links a folder into the command, as spindrift_NAME.
function(spindrift_tool name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_library(spindrift_${name} STATIC ${arg_SOURCES})
  target_link_libraries(spindrift_${name} PUBLIC spindrift_cli ${arg_LIBRARIES})
  target_compile_options(spindrift_${name} PRIVATE -O0)
  target_link_libraries(spindrift PRIVATE spindrift_${name})
endfunction()

foreach(tool info doctor bench top)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${tool}/CMakeLists.txt)
    add_subdirectory(${tool})
  endif()
endforeach()
