# A site's regression suite. Each file under checks/ is a job file, so a new check needs no change here.
#   runjobs list suite.yaml
#   runjobs suite.yaml --html report.html
#   runjobs suite.yaml --tag quick --allocation nodes=2
include: ['checks/**/*.yaml']
vars:
  spread: 10%
defaults:
  executor: slurm
  time: 5m
jobs:
  compiler:
    description: The C compiler is installed
    run: cc --version
    tags: [quick]
