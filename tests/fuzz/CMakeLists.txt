# Programs need clang's libFuzzer, and scripts/fuzz builds them. Any other build lists their sources for the linters.
if(NOT SPINDRIFT_SANITIZERS MATCHES fuzzer)
  add_library(fuzz_sources OBJECT EXCLUDE_FROM_ALL endpoint_fuzz.cpp packet_fuzz.cpp settings_fuzz.cpp)
  target_compile_definitions(fuzz_sources PRIVATE SPINDRIFT_FUZZ_WITHOUT_ENTRY)
  target_include_directories(fuzz_sources PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(fuzz_sources PRIVATE spindrift_runtime)
  return()
endif()

function(spindrift_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name}_fuzz ${name}_fuzz.cpp ${arg_SOURCES})
  target_include_directories(${name}_fuzz PRIVATE ${PROJECT_SOURCE_DIR}/tests ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${name}_fuzz PRIVATE ${arg_LIBRARIES})
  target_link_options(${name}_fuzz PRIVATE -fsanitize=fuzzer)
endfunction()

spindrift_fuzzer(packet LIBRARIES spindrift_wire)
spindrift_fuzzer(endpoint LIBRARIES spindrift_message spindrift_transport)
# Two files, to spare the build the layers that they are in.
spindrift_fuzzer(settings LIBRARIES spindrift_base
  SOURCES ${PROJECT_SOURCE_DIR}/src/runtime/settings_table.cpp ${PROJECT_SOURCE_DIR}/src/crypto/key_file.cpp)
