target_sources(spindrift_cli PRIVATE
  counters.cpp
  forwarding.cpp
  job.cpp
  launcher.cpp
  missing_provider.cpp
  nccl.cpp
  open_mpi.cpp
  preflight.cpp
  rank_watch.cpp
  run.cpp
  selection.cpp
  supervisor.cpp)
