"""Appends a run's events to its journal, and replays them. It decides nothing about jobs."""
