# Each folder of src/ is one target, and can include only the headers of the layers that it names.
set(SPINDRIFT_LAYERS base crypto wire link transport shm staging message io cuda runtime provider nccl openmpi sim cli)

# spindrift_layer(NAME SOURCES file... [USES layer...] [LIBRARIES target...]) defines spindrift_NAME.
function(spindrift_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES;LIBRARIES")
  # An include root that holds this layer alone, so that a wrong dependency fails to compile.
  set(root ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${root})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/${name} SYMBOLIC)

  list(TRANSFORM arg_USES PREPEND spindrift_)
  add_library(spindrift_${name} STATIC ${arg_SOURCES})
  target_include_directories(spindrift_${name} PUBLIC ${root})
  target_link_libraries(spindrift_${name} PUBLIC ${arg_USES} ${arg_LIBRARIES})
  # GCC copies and clears a few dozen bytes with string instructions, which take longer to start than libc.
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    target_compile_options(spindrift_${name} PRIVATE -mstringop-strategy=libcall)
  endif()
  # Their tests spend less time in them than optimising the instrumented code would take.
  if(SPINDRIFT_SANITIZERS AND name MATCHES "^(crypto|io|runtime|provider|nccl)$")
    target_compile_options(spindrift_${name} PRIVATE -O0)
  endif()
endfunction()
