"""These modules hold the flags, checks and output that several commands share."""
