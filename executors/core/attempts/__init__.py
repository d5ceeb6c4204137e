"""Attempts: their life cycle, the records that they write, and the checks of their output."""
