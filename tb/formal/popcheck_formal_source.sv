// All that the proofs assume: a source keeps the stream rules, and the first cycle is a reset.
`default_nettype none

module popcheck_formal_source #(
  parameter int DATA_W = 1
) (
  input wire              clk,
  input wire              rst_n,

  input wire [DATA_W-1:0] s_axis_tdata,
  input wire              s_axis_tvalid,
  input wire              s_axis_tready
);
  logic [2:0] s_rules;
  logic       started = 1'b0;

  popcheck_formal_rules #(.DATA_W(DATA_W)) s (
    .clk, .rst_n, .tdata(s_axis_tdata), .tvalid(s_axis_tvalid), .tready(s_axis_tready),
    .quiet_in_reset(s_rules[0]), .valid_held(s_rules[1]), .data_held(s_rules[2]),
    .waiting(), .moves(), .beat(), .last()
  );

  always_ff @(posedge clk) started <= 1'b1;

  always_comb begin
    assume (started || !rst_n);
    assume (&s_rules);
  end
endmodule

`default_nettype wire
