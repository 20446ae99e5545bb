"""`popcheck synth`: area from Yosys, and clock rate and a bitstream from nextpnr."""
