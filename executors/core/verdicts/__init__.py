"""From evidence to verdicts, on attempts and on nodes."""
