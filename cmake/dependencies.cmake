find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(fmt REQUIRED)
find_package(tl-expected REQUIRED)
find_package(tsl-robin-map REQUIRED)
pkg_check_modules(libfabric REQUIRED IMPORTED_TARGET libfabric>=1.17)

# glibc 2.28 does not name these socket options yet. The kernel is asked for them at run time.
include(CheckSymbolExists)
check_symbol_exists(UDP_GRO netinet/udp.h SPINDRIFT_LIBC_NAMES_UDP_OFFLOAD)
if(NOT SPINDRIFT_LIBC_NAMES_UDP_OFFLOAD)
  add_compile_definitions(UDP_SEGMENT=103 UDP_GRO=104)
endif()
