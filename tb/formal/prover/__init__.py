"""What `popcheck prove` runs on a design at its real size. docs/prove.md gives the argument."""
