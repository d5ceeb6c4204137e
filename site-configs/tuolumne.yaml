# LLNL Tuolumne (Flux), second-hand, compiled in 2026. Not tried on the machine.
# Source: https://github.com/LLNL/radiuss-shared-ci/tree/9f0e6af (customization/custom-jobs-and-variables.yml)
#
# Queue limits were not found. `sbatch` here is a wrapper over Flux: do not use the slurm executor.
# From outside, the host is tuolumne.llnl.gov.
name: tuolumne
hostnames: ["tuolumne[0-9]*", "tuolumne.llnl.gov"]
executors:
  # The CI queue, asked for as LLNL's shared CI templates do. Access is granted to each user.
  pci: {type: flux, queue: pci, nodes: 1, exclusive: true, time: 15m}
