spindrift_layer(sim
  SOURCES
    event_queue.cpp
    fabric/fabric.cpp
    fabric/fault_schedule.cpp
    fabric/topology.cpp
    flows.cpp
    simulation.cpp
    stacks/bbr.cpp
    stacks/kernel.cpp
    stacks/rate_control.cpp
    stacks/rdma.cpp
    stacks/srd.cpp
    stacks/srd_nic.cpp
    stacks/srd_sockets.cpp
    stacks/stack.cpp
    stacks/stream.cpp
    stacks/tcp.cpp
    stacks/tcp_window.cpp
    summary.cpp
    workloads/collective.cpp
    workloads/collective_job.cpp
    workloads/job.cpp
    workloads/listed_job.cpp
    workloads/pattern.cpp
    workloads/stepping_job.cpp
  USES transport)

# Apart from the rest, since optimising it would take longer than it could ever save.
add_library(spindrift_sim_input STATIC
  input/assumptions.cpp
  input/build_faults.cpp
  input/build_scenario.cpp
  input/build_shape.cpp
  input/build_stacks.cpp
  input/describe.cpp
  input/settings.cpp
  input/settings_table.cpp
  input/size_distribution.cpp
  input/study.cpp
  input/text.cpp
  input/topology_file.cpp
  input/traffic_file.cpp
  input/value.cpp)
target_link_libraries(spindrift_sim_input PUBLIC spindrift_sim)
target_compile_options(spindrift_sim_input PRIVATE -O0)
