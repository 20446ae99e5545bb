"""`popcheck prove`: share the proofs out, and sum them up."""
