include(../support/pytest.cmake)
spindrift_pytest(top readings)
