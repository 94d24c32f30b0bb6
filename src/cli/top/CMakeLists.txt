spindrift_tool(top
  SOURCES cluster_watcher.cpp json.cpp prometheus.cpp screen.cpp sources.cpp top.cpp view.cpp watcher.cpp)
