include(../support/pytest.cmake)
spindrift_pytest(bench one_host two_hosts)
