"""The real engine on a virtual clock, against a scheduler and a disk that misbehave as a seed says."""
