"""Appends a run's events to its journal, and folds them back into the run. Holds no rule."""
