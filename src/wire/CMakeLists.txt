spindrift_layer(wire
  SOURCES
    address_format.cpp
    packet.cpp
  USES base)
