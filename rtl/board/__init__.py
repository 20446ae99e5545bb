"""A design behind a UART, on a board whose pins popcheck knows."""
