// Adds INPUTS streams lane by lane, each times a whole factor, modulo 2 ** VALUE_W. Input i has bit
// i of s_axis_tvalid and s_axis_tready, and the ith LANES lanes of s_axis_tdata.
// FACTORS serves FOLDS beats, and then starts again. A beat has a factor for each lane of
// s_axis_tdata: a magnitude of VALUE_W bits, then a bit that is set to subtract.
// Latency 1 cycle, 1 beat per cycle. s_axis_tready depends combinationally on m_axis_tready and on
// every valid.
// Model: popcheck.model.layers.Add
`default_nettype none

module popcheck_add #(
  parameter  int INPUTS   = 2,
  parameter  int LANES    = 1,
  parameter  int VALUE_W  = 3,
  parameter  int FOLDS    = 1,
  localparam int FACTOR_W = VALUE_W + 1,
  localparam int ROW_W    = INPUTS * LANES * FACTOR_W,
  parameter  logic [FOLDS*ROW_W-1:0] FACTORS = 8'h91,
  localparam int DATA_W   = LANES * VALUE_W
) (
  input  wire                      clk,
  input  wire                      rst_n,

  input  wire  [INPUTS*DATA_W-1:0] s_axis_tdata,
  input  wire  [INPUTS-1:0]        s_axis_tvalid,
  output logic [INPUTS-1:0]        s_axis_tready,

  output logic [DATA_W-1:0]        m_axis_tdata,
  output logic                     m_axis_tvalid,
  input  wire                      m_axis_tready
);
  logic [(FOLDS > 1 ? $clog2(FOLDS) : 1)-1:0] fold;
  logic [DATA_W-1:0]                          sums;

  /* verilator lint_off PINCONNECTEMPTY */  // no memory is read ahead
  popcheck_counter #(.COUNT(FOLDS)) folds (
    .clk, .rst_n, .advance(s_axis_tready[0]), .value(fold), .next(), .last()
  );
  /* verilator lint_on PINCONNECTEMPTY */

  function automatic logic [DATA_W-1:0] added(
    logic [INPUTS*DATA_W-1:0] values, logic [ROW_W-1:0] factors
  );
    logic [VALUE_W-1:0] sum, term;
    for (int lane = 0; lane < LANES; lane++) begin
      sum = '0;
      for (int at = lane; at < INPUTS * LANES; at += LANES) begin
        term = values[at*VALUE_W+:VALUE_W] * factors[at*FACTOR_W+:VALUE_W];
        sum  = factors[at*FACTOR_W+VALUE_W] ? sum - term : sum + term;
      end
      added[lane*VALUE_W+:VALUE_W] = sum;
    end
  endfunction

  assign sums = added(s_axis_tdata, FACTORS[fold*ROW_W+:ROW_W]);

  popcheck_join #(.INPUTS(INPUTS), .DATA_W(DATA_W)) all (
    .clk, .rst_n,
    .s_axis_tdata(sums), .s_axis_tvalid, .s_axis_tready,
    .m_axis_tdata, .m_axis_tvalid, .m_axis_tready
  );
endmodule

`default_nettype wire
