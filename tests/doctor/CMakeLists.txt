include(../support/pytest.cmake)
spindrift_pytest(doctor info host paths listener cluster)
# They mostly wait, and each has its own lab.
set_tests_properties(doctor.info doctor.host doctor.paths doctor.listener PROPERTIES RUN_SERIAL FALSE)
