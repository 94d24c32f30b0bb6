spindrift_layer(io
  SOURCES
    bypass.cpp
    interface.cpp
    interface_choice.cpp
    interface_routes.cpp
    udp/page_pipe.cpp
    udp/path_sockets.cpp
    udp/socket.cpp
    udp/spill_sockets.cpp
    udp/udp_receiver.cpp
    udp/udp_sender.cpp
  USES base
  LIBRARIES ${CMAKE_DL_LIBS})

add_subdirectory(xdp)
