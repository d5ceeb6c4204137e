"""Stand-ins for the schedulers that the tests cannot install."""
