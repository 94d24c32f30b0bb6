spindrift_layer(runtime
  SOURCES
    settings.cpp
    settings_table.cpp
  USES io)
