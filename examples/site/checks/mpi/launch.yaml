defaults:
  tags: [quick]
jobs:
  ranks:
    description: The launcher starts a rank on each of the job's nodes
    matrix: {count: [1, 2]}
    nodes: ${{ count }}
    run: test "$($RUNJOBS_MPIRUN hostname | wc -l)" = "$count"
