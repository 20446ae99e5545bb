// What one PE adds in a cycle, as dot + carry. XNOR lanes go to the compressor tree. That is slow
// to simulate, so defining POPCHECK_PLAIN_SUM swaps in popcheck_tree_sum, which equals it.
// Latency PIPELINE cycles. Bit i of `load` loads register i.
`default_nettype none

module popcheck_lanes #(
  parameter int SIMD           = 8,
  parameter bit XNOR           = 1,
  parameter bit SHARE          = 0,
  parameter int IN_W           = 1,
  parameter bit IN_SIGNED      = 0,
  parameter int WEIGHT_W       = 1,
  parameter bit WEIGHT_SIGNED  = 0,
  parameter bit WEIGHT_BIPOLAR = 0,
  parameter int DOT_W          = 4,
  parameter int PIPELINE       = 0
) (
  input  wire                      clk,
  input  wire  [PIPELINE:0]        load,
  input  wire  [SIMD*IN_W-1:0]     inputs,
  input  wire  [SIMD*WEIGHT_W-1:0] weights,
  output logic [DOT_W-1:0]         dot,
  output logic                     carry
);
  if (XNOR && SIMD >= 5) begin : gen_tree
`ifdef POPCHECK_PLAIN_SUM
    popcheck_tree_sum #(.LANES(SIMD), .SHARE(SHARE), .COUNT_W(DOT_W), .PIPELINE(PIPELINE)) tree (
      .clk, .load, .inputs, .weights, .count(dot), .carry
    );
`else
    popcheck_tree #(.LANES(SIMD), .SHARE(SHARE), .COUNT_W(DOT_W), .PIPELINE(PIPELINE)) tree (
      .clk, .load, .inputs, .weights, .count(dot), .carry
    );
`endif
  end else begin : gen_sum
    popcheck_dot #(
      .SIMD(SIMD), .XNOR(XNOR), .IN_W(IN_W), .IN_SIGNED(IN_SIGNED), .WEIGHT_W(WEIGHT_W),
      .WEIGHT_SIGNED(WEIGHT_SIGNED), .WEIGHT_BIPOLAR(WEIGHT_BIPOLAR), .DOT_W(DOT_W),
      .PIPELINE(PIPELINE)
    ) plain (
      .clk, .load, .inputs, .weights, .dot
    );
    assign carry = 1'b0;
  end
endmodule

`default_nettype wire
