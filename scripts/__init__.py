"""The command line and the Python API, tool set-up, synthesis, reports and benchmarks."""
