# Put your login node in `ssh`, then check it: runjobs doctor --site site.yaml --job
executors:
  cluster:
    type: slurm
    ssh: login.example.org  # or an alias from ~/.ssh/config
    workdir: ~/runjobs      # the compute nodes must see it
    max_pend_time: 1h
