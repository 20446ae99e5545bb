"""`popcheck benchmark`: each timing beside its peer, in one run."""
