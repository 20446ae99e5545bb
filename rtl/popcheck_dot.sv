// The dot product of SIMD lanes as a plain sum; with XNOR, the number of lanes that agree.
// Latency PIPELINE cycles. Bit i of `load` loads register i.
`default_nettype none

module popcheck_dot #(
  parameter int SIMD           = 3,
  parameter bit XNOR           = 0,
  parameter int IN_W           = 2,
  parameter bit IN_SIGNED      = 1,
  parameter int WEIGHT_W       = 2,
  parameter bit WEIGHT_SIGNED  = 1,
  parameter bit WEIGHT_BIPOLAR = 0,
  parameter int DOT_W          = 5,
  parameter int PIPELINE       = 0
) (
  input  wire                      clk,
  input  wire  [PIPELINE:0]        load,
  input  wire  [SIMD*IN_W-1:0]     inputs,
  input  wire  [SIMD*WEIGHT_W-1:0] weights,
  output logic [DOT_W-1:0]         dot
);
  logic [DOT_W-1:0] sum;

  if (XNOR) begin : gen_xnor
    logic [SIMD-1:0] agree;
    assign agree = inputs ~^ weights;
    assign sum   = DOT_W'($countones(agree));
  end else if (IN_W == 2 && WEIGHT_W == 2) begin : gen_planes
    // Four popcounts, one for each pair of bit planes, simulate far faster than SIMD products.
    localparam logic [2*SIMD-1:0] LOW = {SIMD{2'b01}};

    logic [2*SIMD-1:0] x0, x1, w0, w1;
    logic [DOT_W-1:0]  low, high_input, high_weight, high;

    assign x0          = inputs & LOW;
    assign x1          = inputs >> 1 & LOW;
    assign w0          = weights;
    assign w1          = weights >> 1;
    assign low         = DOT_W'($countones(x0 & w0));
    assign high_input  = DOT_W'($countones(x1 & w0)) << 1;
    assign high_weight = DOT_W'($countones(x0 & w1)) << 1;
    assign high        = DOT_W'($countones(x1 & w1)) << 2;
    assign sum = low + (IN_SIGNED ? -high_input : high_input)
               + (WEIGHT_SIGNED ? -high_weight : high_weight)
               + (IN_SIGNED != WEIGHT_SIGNED ? -high : high);
  end else if (WEIGHT_BIPOLAR && IN_W <= 2) begin : gen_signs
    // Each plane of input bits adds those whose weight is +1 and takes away the others. For narrow
    // inputs that is smaller than negating each value, and simulates far faster.
    logic [DOT_W-1:0] top;

    for (genvar b = 0; b < IN_W; b++) begin : gen_plane
      logic [SIMD-1:0]  plane, positive;
      logic [DOT_W-1:0] net;

      for (genvar i = 0; i < SIMD; i++) begin : gen_lane
        assign plane[i] = inputs[i*IN_W+b];
      end
      assign positive = plane & weights;
      assign net      = (DOT_W'($countones(positive)) << 1) - DOT_W'($countones(plane));
    end
    assign top = IN_SIGNED ? -gen_plane[IN_W-1].net : gen_plane[IN_W-1].net;
    assign sum = IN_W == 1 ? top : gen_plane[0].net + (top << 1);
  end else begin : gen_multiply
    /* verilator lint_off UNUSEDSIGNAL */  // negative operands may be wider than their product
    function automatic logic [DOT_W-1:0] product(logic [IN_W-1:0] x, logic [WEIGHT_W-1:0] w);
      /* verilator lint_on UNUSEDSIGNAL */
      logic signed [DOT_W-1:0] a, b;
      a       = IN_SIGNED ? DOT_W'($signed(x)) : DOT_W'(x);
      b       = WEIGHT_SIGNED ? DOT_W'($signed(w)) : DOT_W'(w);
      product = WEIGHT_BIPOLAR ? (w[0] ? a : -a) : a * b;
    endfunction

    always_comb begin
      sum = '0;
      for (int i = 0; i < SIMD; i++) begin
        sum = sum + product(inputs[i*IN_W+:IN_W], weights[i*WEIGHT_W+:WEIGHT_W]);
      end
    end
  end

  popcheck_delay #(.DATA_W(DOT_W), .STAGES(PIPELINE)) delay (.clk, .load, .in(sum), .out(dot));
endmodule

`default_nettype wire
