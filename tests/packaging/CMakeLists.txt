include(../support/pytest.cmake)
spindrift_pytest(packaging dissector install manual old_openssl)
