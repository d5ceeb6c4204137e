"""Scheduler jobs: their life cycle, the wait in the queue, and the calls that follow and cancel them."""
