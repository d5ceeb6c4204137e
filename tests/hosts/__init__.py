"""The main scenarios, on hosts that each have a cached view of the shared folder."""
