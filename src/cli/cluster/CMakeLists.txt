target_sources(spindrift_cli PRIVATE
  hosts.cpp
  remote.cpp
  token.cpp)
