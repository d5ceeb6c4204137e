"""Decides which files `upload` and `download` move, and what becomes of those that are there already."""
