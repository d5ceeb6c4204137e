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
      - uses: actions/checkout@v7

      # A cache cannot be changed, so each run saves a new one, and starts from the latest.
      - name: Restore the history of earlier runs
        id: history
        uses: actions/cache/restore@v6
        with:
          path: .runjobs/history
          key: runjobs-${{ github.job }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: runjobs-${{ github.job }}-

      # With `exec`, the signal of a cancelled workflow reaches runjobs, and not only the shell.
      - name: Run the jobs
        id: first
        continue-on-error: true
        run: >
          exec runjobs build.yaml --name build --executor slurm --max-pend-time 1h
          --supersede "$GITHUB_REPOSITORY/$GITHUB_REF" --junit reports/first.xml --html reports/first.html

      # Any exit code but 3 fails the workflow here.
      - name: Retry the jobs that have no verdict
        if: steps.first.outcome == 'failure'
        run: |
          code=$(runjobs status --json - | python3 -c 'import json, sys; print(json.load(sys.stdin)["run"]["exit_code"])')
          [ "$code" = 3 ] || exit 1
          runjobs cancel
          exec runjobs rerun --failed --junit reports/retry.xml --html reports/retry.html

      - name: Cancel what a killed runjobs has left
        if: always()
        run: runjobs cancel

      # A step of its own, because actions/cache saves nothing after a failure.
      - name: Save the history
        if: always()
        uses: actions/cache/save@v6
        with:
          path: .runjobs/history
          key: ${{ steps.history.outputs.cache-primary-key }}

      # The .env files hold the values of `pass_env`, for jobs that have not started.
      - name: Upload the reports, and the jobs' logs and artifacts
        if: always()
        uses: actions/upload-artifact@v7
        with:
          name: runjobs-${{ github.run_attempt }}
          include-hidden-files: true
          path: |
            reports/
            .runjobs/*/journal.jsonl
            .runjobs/*/jobs/
            .runjobs/*/batches/
            !.runjobs/*/jobs/*/*.env
