// Counts the lanes, 4 to 37 of them, in which input and weight agree. Two six-input LUTs turn
// three lanes into a bit worth one and a bit worth two. The ones are counted, and half of that
// count starts the count of the twos.
// Each bit of CUTS adds a register, loaded by that bit of `load`: after the LUTs, after the ones,
// and after the twos.
`default_nettype none

module popcheck_tree_block #(
  parameter  int LANES   = 31,
  parameter  int CUTS    = 0,
  localparam int COUNT_W = $clog2(LANES + 1)
) (
  input  wire                clk,
  input  wire  [2:0]         load,
  input  wire  [LANES-1:0]   inputs,
  input  wire  [LANES-1:0]   weights,
  output logic [COUNT_W-1:0] count
);
  if (LANES < 4) begin : gen_check_lanes
    $error("popcheck_tree_block: LANES must be at least 4");
  end

  localparam int TWOS   = LANES / 3;
  localparam int ONES   = LANES - 2 * TWOS;  // the lanes left over join them
  localparam int ONES_W = $clog2(ONES + 1);

  logic [TWOS-1:0]    triple_ones, triple_twos, twos, later_twos;
  logic [ONES-1:0]    ones;
  logic [ONES_W-1:0]  counted, later_counted;
  logic [COUNT_W-2:0] pairs;

  popcheck_tree_triples #(.TRIPLES(TWOS)) triples (
    .inputs(inputs[3*TWOS-1:0]), .weights(weights[3*TWOS-1:0]),
    .ones(triple_ones), .twos(triple_twos)
  );

  popcheck_delay #(.DATA_W(TWOS + ONES), .STAGES(CUTS % 2)) after_luts (
    .clk, .load({(1 + CUTS % 2){load[0]}}),
    .in({triple_twos, ONES'({(inputs ~^ weights) >> 3 * TWOS, triple_ones})}), .out({twos, ones})
  );

  popcheck_tree_column #(.BITS(ONES - 1), .BASE_MAX(1)) count_ones (
    .base(ones[0]), .bits(ones[ONES-1:1]), .sum(counted)
  );

  popcheck_delay #(.DATA_W(TWOS + ONES_W), .STAGES(CUTS / 2 % 2)) after_ones (
    .clk, .load({(1 + CUTS / 2 % 2){load[1]}}),
    .in({twos, counted}), .out({later_twos, later_counted})
  );

  popcheck_tree_column #(.BITS(TWOS), .BASE_MAX(ONES / 2)) count_twos (
    .base(later_counted[ONES_W-1:1]), .bits(later_twos), .sum(pairs)
  );

  popcheck_delay #(.DATA_W(COUNT_W), .STAGES(CUTS / 4)) after_twos (
    .clk, .load({(1 + CUTS / 4){load[2]}}), .in({pairs, later_counted[0]}), .out(count)
  );
endmodule

`default_nettype wire
