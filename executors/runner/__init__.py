"""Joins engine, journal and executors into a run. The library and the command both go through here."""
