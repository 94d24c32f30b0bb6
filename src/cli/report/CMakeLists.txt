target_sources(spindrift_cli PRIVATE
  page.cpp
  plot.cpp
  progress_bar.cpp
  table.cpp)
