"""What `build` writes for the host: a driver in C, one in Python, and a data sheet."""
