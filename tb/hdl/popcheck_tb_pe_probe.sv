// Records the cycles in which an MVTU's PEs fire. The harness writes each PE's popcount and
// accumulator into row `count` of `dots` and `totals` on the same edge.
`default_nettype none

module popcheck_tb_pe_probe #(
  parameter int PE     = 1,
  parameter int DOT_W  = 8,
  parameter int ACC_W  = 8,
  parameter int CYCLES = 16
) (
  input wire        clk,
  input wire [31:0] cycle,
  input wire        fire
);
  int count /* verilator public_flat_rw */ = 0;

  popcheck_tb_buffer #(.WORD_W(32), .WORDS(CYCLES)) stamps ();
  popcheck_tb_buffer #(.WORD_W(DOT_W), .WORDS(2 ** $clog2(CYCLES * PE))) dots ();
  popcheck_tb_buffer #(.WORD_W(ACC_W), .WORDS(2 ** $clog2(CYCLES * PE))) totals ();

  always @(posedge clk) begin
    if (fire) begin
      stamps.words[count] = cycle;
      count <= count + 1;
    end
  end
endmodule

`default_nettype wire
