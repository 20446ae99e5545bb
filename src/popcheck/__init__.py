"""Bit-exact verification of binarized and LUT neural networks in RTL."""
