spindrift_layer(wire
  SOURCES
    address_format.cpp
  USES base)
