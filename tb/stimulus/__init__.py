"""What the bench sends: frames, stalls, and the runs that are made of them."""
