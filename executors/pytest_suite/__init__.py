"""Turns unchanged pytest suites into jobs. `_runjobs/pytest_node` lists and runs their tests."""
