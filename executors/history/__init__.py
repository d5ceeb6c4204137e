"""What earlier runs showed: their summaries on disk, and what follows from them.

`store.py` keeps a `summary.py` of each run for each configuration, and `recall.py` is what a run asks and
tells it. `checkout.py` asks git, `migration.py` takes over summaries of format 1, and `last_results.py`
serves `--failed`. The rest decides, and is pure: `expectations.py` and `baselines.py` before a run,
`labels.py` after it, and `trends.py` for `runjobs history`.
"""
