target_sources(spindrift_cli PRIVATE
  data_files.cpp
  report.cpp
  runs.cpp
  scenario_file.cpp
  sim.cpp
  tables.cpp)
