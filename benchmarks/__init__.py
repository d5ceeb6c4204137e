"""Measures runjobs beside the floor and its peers. From the checkout, on Linux: `python -m benchmarks`."""
