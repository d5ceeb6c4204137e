# NERSC Perlmutter (Slurm). Not tried on the machine.
# Source: https://docs.nersc.gov/jobs/policy/, which has the current node and per-user limits.
# Second-hand: host names and constraints from https://github.com/buildtesters/buildtest-nersc/tree/19988c7
# (2024); GPU time limits from https://github.com/doe-iri/iri-facility-api-python/issues/49 (2026).
#
# Queues here are QOS. With no `account`, your default project is charged.
# From outside, the host is perlmutter.nersc.gov, with a temporary key from sshproxy.
name: perlmutter
hostnames: ["login*.perlmutter"]  # the second part comes from /etc/clustername
executors:
  debug: {type: slurm, qos: debug, options: [--constraint=cpu]}
  regular: {type: slurm, qos: regular, options: [--constraint=cpu]}
  gpu-debug: {type: slurm, qos: debug, options: [--constraint=gpu]}      # up to 30 min
  gpu-regular: {type: slurm, qos: regular, options: [--constraint=gpu]}  # up to 48 h
  gpu-shared: {type: slurm, qos: shared, gpus: 1, options: [--constraint=gpu]}  # up to 48 h
