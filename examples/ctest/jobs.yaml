# Builds the project, and runs each of its tests as a job:
#
#   runjobs examples/ctest/jobs.yaml
#   runjobs examples/ctest/jobs.yaml --executor slurm --allocation nodes=2,time=10m
#
# Once it is built, its tests need no job file:
#
#   runjobs ctest examples/ctest/build
#   runjobs ctest examples/ctest --executor slurm --allocation nodes=2,time=10m -- --preset mpi -T test
name: heat
jobs:
  build:
    run: cmake -B build && cmake --build build
  test:
    needs: build
    ctest: build
