spindrift_layer(link SOURCES peer_directory.cpp USES base)
