spindrift_tool(bench
  SOURCES
    agent.cpp
    bench.cpp
    channel.cpp
    far_end.cpp
    hockney.cpp
    json.cpp
    library.cpp
    listener.cpp
    loops.cpp
    plan.cpp
    port.cpp
    protocol.cpp
    report.cpp
    session.cpp
    sockets.cpp
    tables.cpp
    verdict.cpp)
# Only its headers: the library is loaded when a benchmark runs.
target_include_directories(spindrift_bench SYSTEM PRIVATE ${libfabric_INCLUDE_DIRS})
set_source_files_properties(loops.cpp port.cpp PROPERTIES COMPILE_OPTIONS -O2)
