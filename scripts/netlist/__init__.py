"""The netlist passes that need Yosys: logic minimisation, and splitting into chunks."""
