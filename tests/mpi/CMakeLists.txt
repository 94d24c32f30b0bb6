include(../support/pytest.cmake)
spindrift_pytest(mpi run open_mpi hosts lammps conformance hpcc mpi4py)
