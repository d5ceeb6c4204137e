"""Reads a job's cases from the files that its `results` name, which are untrusted.

`reading.py` chooses each file's format and joins the cases. `junit.py`, `tap.py` and `lines.py` each read a
stream, give cases, and raise `Damaged`. `text.py` holds the cases' text to its limits.
"""
