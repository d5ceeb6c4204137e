"""The `runjobs` command and the pytest plugin start here.

A user's project may have its own `executors` package, so ours is imported only when it is needed.
"""
