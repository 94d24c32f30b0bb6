include(GNUInstallDirs)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

spindrift_layer(cli
  SOURCES
    lab/faults.cpp
    lab/host_shell.cpp
    lab/lab.cpp
    lab/namespaces.cpp
    lab/quantities.cpp
    lab/status.cpp
    lab/topology.cpp
    run/counters.cpp
    run/forwarding.cpp
    run/job.cpp
    run/launcher.cpp
    run/nccl.cpp
    run/preflight.cpp
    run/rank_watch.cpp
    run/run.cpp
    run/selection.cpp
    run/supervisor.cpp
    system/environment.cpp
    system/files.cpp
    system/process.cpp
    system/text.cpp
  USES runtime
  LIBRARIES nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
target_compile_definitions(spindrift_cli PRIVATE SPINDRIFT_INSTALL_LIBDIR="${CMAKE_INSTALL_LIBDIR}")

add_executable(spindrift commands/keygen_command.cpp commands/lab_commands.cpp commands/main.cpp commands/run_command.cpp)
target_link_libraries(spindrift PRIVATE spindrift_cli CLI11::CLI11)
install(TARGETS spindrift)

# Nothing here is on a data path, and optimising it would double its share of the build.
target_compile_options(spindrift_cli PRIVATE -O0)
target_compile_options(spindrift PRIVATE -O0)
