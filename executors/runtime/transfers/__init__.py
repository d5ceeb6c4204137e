"""`upload` and `download`: which files travel, and what becomes of those that are there already."""
