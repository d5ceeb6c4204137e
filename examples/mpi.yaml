# Starts a parallel program at several sizes: runjobs mpi.yaml
#
# $RUNJOBS_MPIRUN is the site's launcher with the job's task count, such as `srun -n 4`. Leave it unquoted.
# The program here is `uname`, so that this runs with no MPI library. Put yours in its place.
name: mpi

jobs:
  launch:
    matrix:
      - {node_count: 1, ranks: 1}
      - {node_count: 1, ranks: 2}
      - {node_count: 2, ranks: 4}
    executor: slurm
    nodes: ${{ node_count }}
    tasks: ${{ ranks }}
    time: 5m
    silence_timeout: 2m  # a deadlock ends here, and not at `time`
    # setup: module load mpich
    run: |
      hosts=$($RUNJOBS_MPIRUN uname -n)
      echo "$hosts"
      echo "$(grep -c . <<<"$hosts") ranks answered"
    expect:
      stdout: \b${{ ranks }} ranks answered
