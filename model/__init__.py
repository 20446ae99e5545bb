"""The integer reference model, and everything that turns a trained network into one."""
