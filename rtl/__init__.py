"""Handwritten SystemVerilog, and the generator that wires it into a design."""
