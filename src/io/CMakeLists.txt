spindrift_layer(io
  SOURCES
    interface.cpp
    interface_choice.cpp
  USES base)
