spindrift_tool(top SOURCES json.cpp prometheus.cpp screen.cpp sources.cpp top.cpp view.cpp watcher.cpp)
