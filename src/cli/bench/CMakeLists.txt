spindrift_tool(bench
  SOURCES
    agent.cpp
    bench.cpp
    control_channel.cpp
    fabric_endpoint.cpp
    far_end.cpp
    hockney.cpp
    json.cpp
    libfabric.cpp
    listener.cpp
    loops.cpp
    plan.cpp
    protocol.cpp
    report.cpp
    session.cpp
    sockets.cpp
    tables.cpp
    verdict.cpp)
# Only its headers: the library is loaded when a benchmark runs.
target_include_directories(spindrift_bench SYSTEM PRIVATE ${libfabric_INCLUDE_DIRS})
set_source_files_properties(loops.cpp fabric_endpoint.cpp PROPERTIES COMPILE_OPTIONS -O2)
