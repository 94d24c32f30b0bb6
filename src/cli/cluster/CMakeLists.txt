spindrift_tool(cluster SOURCES hosts.cpp remote.cpp token.cpp)
