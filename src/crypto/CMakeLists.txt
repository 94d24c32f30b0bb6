find_package(OpenSSL 3 REQUIRED COMPONENTS Crypto)

# Only OpenSSL's headers are needed to build. The library is loaded when a key is used.
spindrift_layer(crypto
  SOURCES hmac.cpp key_file.cpp keyring.cpp libcrypto.cpp
  USES base
  LIBRARIES ${CMAKE_DL_LIBS})
target_include_directories(spindrift_crypto SYSTEM PRIVATE ${OPENSSL_INCLUDE_DIR})
