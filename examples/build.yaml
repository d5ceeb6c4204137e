# Compiles primes.c in two ways, and tests each build.
#
#   runjobs build.yaml                    on this machine
#   runjobs build.yaml --executor slurm   or cobalt, pbs, flux
name: primes

defaults:
  time: 2m

jobs:
  build:
    matrix:
      opt: [O0, O2]
    run: |
      mkdir -p out
      ${CC:-cc} -std=c99 -Wall -$opt -o out/primes-$opt primes.c

  test:
    matrix:
      opt: [O0, O2]
      method: [sieve, division]
    needs: build[opt=${{ opt }}]
    run: out/primes-$opt $method 100000
    expect:
      stdout: ^9592 primes

  bad-input:
    needs: build[opt=O2]
    run: out/primes-O2 guess 100
    expect:
      returncode: 2
      stderr: usage
