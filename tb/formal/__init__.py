"""Proofs of the handwritten RTL with SymbiYosys. See docs/formal.md."""
