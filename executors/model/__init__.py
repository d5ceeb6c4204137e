"""The words that all other parts share. Frozen types and pure helpers only; imports no other part."""
