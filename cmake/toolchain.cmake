# Compiler flags and output folders, the same for every target.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The layers end up in libraries that are loaded into someone else's process.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# Designated initialisers leave out the fields whose defaults are right.
add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion -Wno-missing-field-initializers)

if(SPINDRIFT_SANITIZERS)
  add_compile_options(-fsanitize=${SPINDRIFT_SANITIZERS} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  # This check opens a pipe, and reports a fault wherever a test has used up the descriptors.
  add_compile_options(-fno-sanitize=vptr)
  add_link_options(-fsanitize=${SPINDRIFT_SANITIZERS})
  # GCC defines these by itself.
  if(SPINDRIFT_SANITIZERS MATCHES address)
    add_compile_definitions(__SANITIZE_ADDRESS__)
  elseif(SPINDRIFT_SANITIZERS MATCHES thread)
    add_compile_definitions(__SANITIZE_THREAD__)
  endif()
endif()
