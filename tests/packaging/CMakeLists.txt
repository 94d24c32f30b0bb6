include(../support/pytest.cmake)
spindrift_pytest(packaging dissector install old_openssl)
