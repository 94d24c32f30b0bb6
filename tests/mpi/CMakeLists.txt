include(../support/pytest.cmake)
spindrift_pytest(mpi run lammps conformance hpcc mpi4py)
