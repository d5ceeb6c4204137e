"""The user's jobs: when each is ready, tried again, skipped or cancelled."""
