include(../support/pytest.cmake)
spindrift_pytest(cli command host_lists run_setup run_process)
