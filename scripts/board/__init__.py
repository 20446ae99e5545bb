"""`popcheck compare`: hold what came back from a board against the model."""
