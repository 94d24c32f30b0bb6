target_sources(spindrift_cli PRIVATE
  counters.cpp
  forwarding.cpp
  job.cpp
  launcher.cpp
  nccl.cpp
  preflight.cpp
  rank_watch.cpp
  run.cpp
  selection.cpp
  supervisor.cpp)
