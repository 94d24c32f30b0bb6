target_sources(spindrift_cli PRIVATE
  faults.cpp
  host_shell.cpp
  lab.cpp
  namespaces.cpp
  quantities.cpp
  status.cpp
  topology.cpp)
