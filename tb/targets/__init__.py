"""What can be verified: a built folder, a netlist, and other people's RTL."""
