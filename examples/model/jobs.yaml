# A small model, whose output has to match the files in baselines/.
#
#   runjobs jobs.yaml    add --executor slurm for a cluster
#   runjobs accept       after a change that is meant, or at a site that has no baselines yet
jobs:
  build:
    time: 2m
    stage: [heat.c]
    run: ${CC:-cc} -std=c99 -O2 -o heat heat.c

  forecast:
    time: 2m
    matrix: {cells: [8, 32]}
    needs: build
    stage: [settings.txt]
    run: needs/build/heat $cells
    compare: {files: [profile.txt, energy.txt], rtol: 1e-12}
    metrics:
      energy: {match: 'energy left: (\S+)', drop: 1%}
