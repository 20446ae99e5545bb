"""What the bench checks in a trace, and what it counts as covered."""
