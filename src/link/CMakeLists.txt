spindrift_layer(link SOURCES peer_directory.cpp self_carrier.cpp USES base)
