spindrift_tool(info SOURCES devices.cpp host.cpp info.cpp software.cpp xdp_support.cpp)
