spindrift_layer(cuda SOURCES driver.cpp gpu.cpp stages.cpp USES staging LIBRARIES ${CMAKE_DL_LIBS})
