"""The one loop that drives a run, and the pure rules that it asks. Names no scheduler."""
