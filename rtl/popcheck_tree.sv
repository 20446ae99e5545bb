// XNOR popcount as a compressor tree for six-input LUTs: count + carry lanes agree. The carry is
// left for the accumulator's carry input. SHARE first halves the lanes (popcheck_tree_share).
// Latency PIPELINE cycles, up to 4. Bit i of `load` loads register i.
// Equals popcheck_dot with XNOR, which stands in for it where POPCHECK_PLAIN_SUM is defined.
`default_nettype none

module popcheck_tree #(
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
  localparam int N      = SHARE ? (LANES - 1) / 2 : LANES - 1;  // lanes that the blocks count
  localparam int BLOCKS = (N + 36) / 37;
  localparam int SUM_W  = $clog2(N + 1);

  if (N < 4 || PIPELINE > 4) begin : gen_check_size
    $error("popcheck_tree: LANES must be at least 5 (9 with SHARE), and PIPELINE at most 4");
  end

  // Registers go after the blocks first, then after their LUTs, before the accumulator, and
  // inside the blocks. AT_* is each one's place in the pipeline, which is its bit of `load`.
  localparam int CUT_LUTS = int'(PIPELINE >= 2), CUT_ONES = int'(PIPELINE >= 4);
  localparam int CUT_TWOS = int'(PIPELINE >= 1), CUT_SUM  = int'(PIPELINE >= 3);
  localparam int AT_TWOS  = CUT_LUTS + CUT_ONES, AT_SUM   = AT_TWOS + CUT_TWOS;

  logic [N-1:0]     x, w;
  logic [1:0]       spare, later_spare;
  logic [SUM_W-1:0] sum;

  if (SHARE) begin : gen_share
    popcheck_tree_share #(.LANES(LANES)) share (
      .inputs, .weights, .twos_inputs(x), .twos_weights(w), .ones(spare)
    );
  end else begin : gen_direct
    assign {x, w} = {inputs[N-1:0], weights[N-1:0]};
    assign spare  = {inputs[N] ~^ weights[N], 1'b0};
  end

  // Node i adds nodes 2i and 2i + 1. The blocks are the last BLOCKS nodes.
  /* verilator coverage_off */  // these run only at elaboration
  function automatic int first_lane(int block);
    first_lane = block * N / BLOCKS;
  endfunction

  function automatic int lanes_under(int node);
    lanes_under = 0;
    for (int block = 0; block < BLOCKS; block++) begin
      for (int above = BLOCKS + block; above > 0; above = above / 2) begin
        if (above == node) lanes_under = lanes_under + first_lane(block + 1) - first_lane(block);
      end
    end
  endfunction
  /* verilator coverage_on */

  for (genvar i = 1; i < 2 * BLOCKS; i++) begin : gen_node
    localparam int UNDER = lanes_under(i);

    logic [$clog2(UNDER+1)-1:0] total;

    if (i >= BLOCKS) begin : gen_block
      localparam int FIRST = first_lane(i - BLOCKS);

      popcheck_tree_block #(.LANES(UNDER), .CUTS(CUT_LUTS + 2 * CUT_ONES + 4 * CUT_TWOS)) block (
        .clk, .load({load[AT_TWOS], load[CUT_LUTS], load[0]}),
        .inputs(x[FIRST+:UNDER]), .weights(w[FIRST+:UNDER]), .count(total)
      );
    end else begin : gen_adder
      popcheck_tree_adder #(
        .BASE_W($clog2(lanes_under(2 * i) + 1)), .MORE_W($clog2(lanes_under(2 * i + 1) + 1)),
        .COUNT(0), .SUM_W($clog2(UNDER + 1))
      ) adder (
        .base(gen_node[2*i].total), .more(gen_node[2*i+1].total), .carry(1'b0), .sum(total)
      );
    end
  end

  popcheck_delay #(.DATA_W(SUM_W), .STAGES(CUT_SUM)) after_sum (
    .clk, .load(load[AT_SUM+:1+CUT_SUM]), .in(gen_node[1].total), .out(sum)
  );
  popcheck_delay #(.DATA_W(2), .STAGES(PIPELINE)) beside (
    .clk, .load, .in(spare), .out(later_spare)
  );

  assign count = SHARE ? COUNT_W'({sum, later_spare[0]}) : COUNT_W'(sum);
  assign carry = later_spare[1];
endmodule

`default_nettype wire
