# Through libfabric's public API alone, which loads the provider as it would for an application.
spindrift_test(provider
  SOURCES
    address_test.cpp
    info_test.cpp
    message_test.cpp
    node.cpp
    one_sided_test.cpp
    option_test.cpp
    process_test.cpp
    queue_test.cpp
    settings_test.cpp
  LIBRARIES spindrift_wire PkgConfig::libfabric)

spindrift_test(provider_threads
  SOURCES
    node.cpp
    thread_test.cpp
  LIBRARIES spindrift_base PkgConfig::libfabric Threads::Threads
  LABEL threaded)

foreach(test provider_test provider_threads_test)
  add_dependencies(${test} spindrift-fi)
  target_compile_definitions(${test} PRIVATE SPINDRIFT_PROVIDER_DIR="$<TARGET_FILE_DIR:spindrift-fi>")
endforeach()

# libfabric's own programs cannot load a library that needs a sanitizer's runtime.
if(NOT SPINDRIFT_SANITIZERS)
  target_sources(provider_test PRIVATE tools_test.cpp)
endif()
