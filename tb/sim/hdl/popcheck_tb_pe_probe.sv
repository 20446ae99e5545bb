// Records the cycles in which an MVTU's PEs fire. The harness writes each PE's popcount and
// accumulator into row `count` of `dots` and `totals` on the same edge.
`default_nettype none

module popcheck_tb_pe_probe #(
  parameter int DOTS     = 1,  // words in a row
  parameter int DOTS_W   = 8,
  parameter int TOTALS   = 1,
  parameter int TOTALS_W = 8,
  parameter int CYCLES   = 16
) (
  input wire        clk,
  input wire [31:0] cycle,
  input wire        fire
);
  int count /* verilator public_flat_rw */ = 0;

  popcheck_tb_buffer #(.WORD_W(32), .ROWS(CYCLES)) stamps ();
  popcheck_tb_buffer #(.WORD_W(DOTS_W), .ROWS(CYCLES), .COLUMNS(DOTS)) dots ();
  popcheck_tb_buffer #(.WORD_W(TOTALS_W), .ROWS(CYCLES), .COLUMNS(TOTALS)) totals ();

  always @(posedge clk) begin
    if (fire) begin
      stamps.words[count][0] = cycle;
      count <= count + 1;
    end
  end
endmodule

`default_nettype wire
