# What is installed beside the programs, and the packages that scripts/package makes of it all.
install(FILES man/spindrift.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES man/fi_spindrift.7 DESTINATION ${CMAKE_INSTALL_MANDIR}/man7)
install(FILES completion/spindrift DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES wireshark/spindrift.lua DESTINATION ${CMAKE_INSTALL_DATADIR}/spindrift)
install(FILES ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs TYPE DOC)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/examples DESTINATION ${CMAKE_INSTALL_DATADIR}/spindrift
  USE_SOURCE_PERMISSIONS PATTERN __pycache__ EXCLUDE)

set(module_folder ${CMAKE_INSTALL_DATADIR}/spindrift/modulefiles/spindrift)
file(RELATIVE_PATH bin_from_module /${module_folder} /${CMAKE_INSTALL_BINDIR})
configure_file(module/spindrift.in modulefile @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/modulefile DESTINATION ${module_folder} RENAME ${PROJECT_VERSION})

set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_GENERATOR DEB RPM TGZ)
set(CPACK_PACKAGE_FILE_NAME spindrift-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_PACKAGE_CONTACT "The Spindrift project")
set(CPACK_PACKAGE_VENDOR "The Spindrift project")
set(CPACK_PACKAGE_DESCRIPTION "A libfabric provider and an NCCL plugin that spray UDP packets over every path.
Installing it changes no job: start yours with `spindrift run --`.")
set(CPACK_STRIP_FILES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_SOURCE_DIR}/check_symbols.cmake)
set(CPACK_SPINDRIFT_GLIBC 2.28)
set(CPACK_SPINDRIFT_READELF ${CMAKE_READELF})
# Whatever the builder's umask.
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)

# libfabric is only recommended: it often comes with the MPI, and Ubuntu 20.04's own is too old.
# Only a key needs OpenSSL, and only the xdp backend libmnl.
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6 (>= ${CPACK_SPINDRIFT_GLIBC}), libgcc-s1 | libgcc1")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libfabric1 (>= 1.17), libssl3 | libssl1.1, libmnl0")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "iproute2, nftables, iptables, ethtool")

set(CPACK_RPM_FILE_NAME RPM-DEFAULT)
set(CPACK_RPM_PACKAGE_LICENSE Apache-2.0)
set(CPACK_RPM_PACKAGE_GROUP "System Environment/Libraries")
set(CPACK_RPM_PACKAGE_DESCRIPTION "${CPACK_PACKAGE_DESCRIPTION}")
set(CPACK_RPM_PACKAGE_AUTOREQPROV no)
set(CPACK_RPM_PACKAGE_REQUIRES "glibc >= ${CPACK_SPINDRIFT_GLIBC}, libgcc")
set(CPACK_RPM_PACKAGE_RELOCATABLE ON)
set(CPACK_RPM_COMPRESSION_TYPE xz)
set(CPACK_RPM_SPEC_MORE_DEFINE "%define _build_id_links none
%define _buildhost localhost
Recommends: libfabric >= 1.17, openssl-libs, libmnl")
set(CPACK_RPM_EXCLUDE_FROM_AUTO_FILELIST_ADDITION /usr/share/man /usr/share/man/man1 /usr/share/man/man7
  /usr/share/bash-completion /usr/share/bash-completion/completions)
include(CPack)
