target_sources(spindrift_cli PRIVATE
  environment.cpp
  files.cpp
  process.cpp
  terminal.cpp
  text.cpp)
