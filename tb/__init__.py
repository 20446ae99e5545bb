"""The bench: stream components, checks, stimulus and the simulator launcher."""
