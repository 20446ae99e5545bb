// Watches a stream and raises TLAST on every BEATS-th beat. No combinational path between ports.
`default_nettype none

module popcheck_last #(
  parameter int BEATS = 3
) (
  input  wire  clk,
  input  wire  rst_n,
  input  wire  tvalid,
  input  wire  tready,
  output logic tlast
);
  /* verilator lint_off PINCONNECTEMPTY */  // only the end of the frame matters
  popcheck_counter #(.COUNT(BEATS)) beats (
    .clk, .rst_n, .advance(tvalid && tready), .value(), .next(), .last(tlast)
  );
  /* verilator lint_on PINCONNECTEMPTY */
endmodule

`default_nettype wire
