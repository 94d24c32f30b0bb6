target_sources(spindrift_cli PRIVATE
  answer.cpp
  data_files.cpp
  reasons.cpp
  report.cpp
  runs.cpp
  scenario_file.cpp
  sim.cpp
  tables.cpp
  text.cpp)
