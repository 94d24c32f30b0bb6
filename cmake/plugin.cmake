# spindrift_plugin(TARGET) links a library that is loaded into someone else's process. It exports only what
# exports.map in the current folder lists.
function(spindrift_plugin target)
  target_sources(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src/base/build_mark.cpp)
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  set_target_properties(${target} PROPERTIES LINK_DEPENDS ${exports})
  # nodelete: a helper thread or an fi_info may still use our code, and libfabric must not be unloaded with us.
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete LINKER:--gc-sections)
  if(NOT SPINDRIFT_SANITIZERS)
    # The host process may have loaded an older libstdc++.
    target_link_options(${target} PRIVATE LINKER:-z,defs -static-libstdc++)
  endif()
endfunction()
