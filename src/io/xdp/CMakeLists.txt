# The optional AF_XDP module. It needs the kernel's headers and libmnl, which nothing else may link: the provider and
# the command have to load on a host or in a container that lacks it.
include(CheckCSourceCompiles)

option(SPINDRIFT_XDP "Build the AF_XDP module" ON)
if(NOT SPINDRIFT_XDP)
  message(STATUS "Leaving out the AF_XDP module: SPINDRIFT_XDP is off")
  return()
endif()
check_c_source_compiles("
  #include <linux/bpf.h>
  #include <linux/if_xdp.h>
  int main(void) { return BPF_LINK_CREATE + BPF_XDP + XDP_USE_NEED_WAKEUP + sizeof(((struct xdp_statistics*)0)->rx_ring_full); }"
  SPINDRIFT_HAVE_XDP_HEADERS)
if(NOT SPINDRIFT_HAVE_XDP_HEADERS)
  message(STATUS "Leaving out the AF_XDP module: it needs the headers of Linux 5.9 or later")
  return()
endif()

pkg_check_modules(libmnl IMPORTED_TARGET libmnl>=1.0.4)
if(NOT libmnl_FOUND)
  message(STATUS "Leaving out the AF_XDP module: it needs the headers of libmnl 1.0.4 or later")
  return()
endif()

add_library(spindrift_xdp STATIC
  assembler.cpp
  attachment.cpp
  data_path.cpp
  device.cpp
  filter.cpp
  frame.cpp
  lease.cpp
  netlink.cpp
  next_hops.cpp
  nic.cpp
  privileges.cpp
  queue.cpp
  shared_filter.cpp
  steering.cpp)
target_link_libraries(spindrift_xdp PUBLIC spindrift_io PkgConfig::libmnl Threads::Threads)

add_library(spindrift-xdp MODULE module.cpp)
target_link_libraries(spindrift-xdp PRIVATE spindrift_xdp)
set_target_properties(spindrift-xdp PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/spindrift)
spindrift_plugin(spindrift-xdp)

# The provider looks for it in ../spindrift.
install(TARGETS spindrift-xdp LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/spindrift)
