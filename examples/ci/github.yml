# For .github/workflows/. The runner is on a login node, has runjobs on its PATH,
# and keeps its workspace where the compute nodes can see it.
name: cluster
on: push

concurrency:
  group: cluster-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: self-hosted
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v4

      # With `exec`, the signal of a cancelled workflow reaches runjobs, and not only the shell.
      - name: Run the jobs
        id: first
        continue-on-error: true
        run: >
          exec runjobs build.yaml --executor slurm --max-pend-time 1h
          --supersede "$GITHUB_REPOSITORY/$GITHUB_REF" --junit reports/first.xml

      # Any exit code but 3 fails the workflow here.
      - name: Retry the jobs that have no verdict
        if: steps.first.outcome == 'failure'
        run: |
          code=$(runjobs status --json - | python3 -c 'import json, sys; print(json.load(sys.stdin)["run"]["exit_code"])')
          [ "$code" = 3 ] || exit 1
          runjobs cancel
          exec runjobs rerun --failed --junit reports/retry.xml

      - name: Cancel what a killed runjobs has left
        if: always()
        run: runjobs cancel

      - name: Upload the JUnit reports
        if: always()
        uses: actions/upload-artifact@v4
        with:
          name: junit
          path: reports/*.xml
