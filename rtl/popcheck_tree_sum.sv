// Stands in for popcheck_tree in simulation, and is many times faster there. It gives the same
// count and the same carry in every cycle.
// Latency PIPELINE cycles. Bit i of `load` loads register i.
`default_nettype none

module popcheck_tree_sum #(
  parameter int LANES    = 32,
  parameter bit SHARE    = 0,
  parameter int COUNT_W  = 6,
  parameter int PIPELINE = 0
) (
  input  wire                clk,
  input  wire  [PIPELINE:0]  load,
  input  wire  [LANES-1:0]   inputs,
  input  wire  [LANES-1:0]   weights,
  output logic [COUNT_W-1:0] count,
  output logic               carry
);
  // With SHARE, the carry is the parity of the lanes that end in the second of the last two.
  function automatic logic [LANES-1:0] carried(int lanes);
    logic [LANES-1:0] merged;
    int               rounds, left;
    rounds = 0;
    for (left = lanes; left > 2; left = left / 3 + left % 3) rounds = rounds + 1;
    carried = LANES'(left == 2) << 1;
    for (int round = rounds - 1; round >= 0; round = round - 1) begin
      left = lanes;
      for (int i = 0; i < round; i = i + 1) left = left / 3 + left % 3;
      merged  = carried >> left % 3;
      carried = carried ^ merged << left % 3;
      for (int i = 0; i < 3; i = i + 1) carried = carried << left / 3 | merged;
    end
  endfunction

  localparam logic [LANES-1:0] CARRIED = carried(LANES);

  logic [LANES-1:0] agree;
  logic             odd, unused;

  assign agree  = inputs ~^ weights;
  assign odd    = SHARE ? ^(agree & CARRIED) : agree[LANES-1];
  assign unused = clk ^ load[PIPELINE];

  // No other module is used, so that no edit elsewhere changes this one.
  for (genvar i = 0; i <= PIPELINE; i++) begin : gen_stage
    logic [COUNT_W:0] value;
    if (i == 0) begin : gen_input
      assign value = {COUNT_W'($countones(agree)), odd};
    end else begin : gen_register
      always_ff @(posedge clk) if (load[i-1]) value <= gen_stage[i-1].value;
    end
  end
  assign carry = gen_stage[PIPELINE].value[0];
  assign count = gen_stage[PIPELINE].value[COUNT_W:1] - COUNT_W'(carry);
endmodule

`default_nettype wire
