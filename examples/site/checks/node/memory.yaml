jobs:
  build:
    description: Builds the bandwidth test
    needs: compiler
    run: cc -O2 -o triad triad.c
  bandwidth:
    description: No node's memory is slower than the others'
    needs: build
    each_node: true
    exclusive: true
    run: ./triad
    metrics:
      triad: {match: 'Triad: (\S+)', take: max, unit: MB/s, spread: '${{ vars.spread }}'}
