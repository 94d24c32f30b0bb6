include(../support/pytest.cmake)
spindrift_pytest(lab commands fabric jobs)
