include(../support/pytest.cmake)
spindrift_pytest(cli command run_setup run_process)
