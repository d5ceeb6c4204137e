"""The clients: one module each."""
