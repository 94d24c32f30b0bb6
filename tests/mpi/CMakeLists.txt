include(../support/pytest.cmake)
spindrift_pytest(mpi run hosts lammps conformance hpcc mpi4py)
