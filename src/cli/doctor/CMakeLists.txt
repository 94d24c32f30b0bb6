spindrift_tool(doctor
  SOURCES
    contact.cpp
    doctor.cpp
    interface_checks.cpp
    listener.cpp
    output.cpp
    path_checks.cpp
    peer_checks.cpp
    probe_format.cpp
    probe_sockets.cpp
    rail_probe.cpp
    resource_checks.cpp
    route_trace.cpp
    software_checks.cpp
  LIBRARIES spindrift_info)
