add_library(virtual_fabric STATIC virtual_fabric.cpp)
target_include_directories(virtual_fabric PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(virtual_fabric PUBLIC spindrift_transport)
