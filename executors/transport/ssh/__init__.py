"""The parts of the remote transport: two SSH clients, the shell that they carry, and tar archives."""
