// Runs a block of cycles within one time step: Python clears `cycle` and sets `cycles`. With
// `cycles` at 0 the clock is left to Python, which is what makes it show in waves.
`default_nettype none

module popcheck_tb_clock ();
  bit clk    /* verilator public_flat_rw */ = 1'b0;
  int cycle  /* verilator public_flat_rw */ = 0;
  int cycles /* verilator public_flat_rw */ = 0;
  int start  /* verilator public_flat_rw */ = 0;

  always @(clk or start) if (cycles != 0 && (clk || cycle < cycles)) clk <= !clk;
  always @(posedge clk) cycle <= cycle + 1;
endmodule

`default_nettype wire
