"""Keeps summaries of earlier runs on disk, and works out what follows from them.

`store.py` keeps a `summary.py` of each run for each configuration, and `rows.py` fills it. `recall.py` is
what a run asks and tells the store. `checkout.py` asks git, `migration.py` takes over summaries of format 1,
and `last_results.py` serves `--failed`, with `elsewhere.py` and `fingerprints.py`.
The rest decides, and is pure: `expectations.py` before a run,
`labels.py` after it, and `trends.py` for `runjobs history`.
"""
