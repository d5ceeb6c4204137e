"""Shows a run, live or finished, from its events and its log files. Runs no commands."""
