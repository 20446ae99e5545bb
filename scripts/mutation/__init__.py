"""`mutate`: plant faults one at a time, and see which ones the bench misses."""
