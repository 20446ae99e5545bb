// Whenever Python raises `cycles`, runs the clock up to that cycle within one time step. With
// `cycles` at 0 the clock is left to Python, which is what makes it show in waves.
`default_nettype none

module popcheck_tb_clock ();
  bit clk    /* verilator public_flat_rw */ = 1'b0;
  int cycle  /* verilator public_flat_rw */ = 0;
  int cycles /* verilator public_flat_rw */ = 0;

  always @(clk or cycles) if (cycles != 0 && (clk || cycle < cycles)) clk <= !clk;
  always @(posedge clk) cycle <= cycle + 1;
endmodule

`default_nettype wire
