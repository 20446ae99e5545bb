"""Other people's RTL: read `dut.toml`, and adapt the design to the bench. See docs/your-rtl.md."""
