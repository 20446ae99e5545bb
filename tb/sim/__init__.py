"""Build a simulation, start it, and play runs in it."""
