# Sends the input to a cluster, works on it there, and shows the result here: runjobs jobs.yaml
name: remote
site: site.yaml
upload: [samples.txt]

jobs:
  mean:
    executor: cluster
    time: 5m
    run: |
      mkdir -p out
      awk '{ sum += $1 } END { print sum / NR }' samples.txt >out/mean.txt
    download: [out/mean.txt]

  show:
    needs: mean
    executor: local
    run: echo "the mean is $(cat out/mean.txt)"
