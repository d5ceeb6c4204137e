"""These modules examine a site, for `doctor` and `init`."""
