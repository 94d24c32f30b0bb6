spindrift_layer(wire
  SOURCES
    address_format.cpp
    packet.cpp
    record_access.cpp
  USES base)
