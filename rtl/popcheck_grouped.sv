// The products of a grouped or depthwise convolution: each of GROUPS groups has WIDTH channels in
// and ROWS sums out. Windows arrive as (tap, group, channel). A beat holds SIMD channels of each of
// PE groups, so either PE is 1 or SIMD is WIDTH. No multiplier ever meets another group's channel.
// Line n of FILE serves beat n, and holds its weights as (group, row, channel).
// Latency 2 cycles from the last tap, 1 beat in per cycle.
// s_axis_tready depends combinationally on m_axis_tready.
// Model: popcheck.model.layers.Grouped
`default_nettype none

module popcheck_grouped #(
  parameter  int GROUPS         = 4,
  parameter  int ROWS           = 2,
  parameter  int TAPS           = 3,
  parameter  int WIDTH          = 2,
  parameter  int PE             = 2,
  parameter  int SIMD           = 2,
  parameter  int IN_W           = 3,
  parameter  bit IN_SIGNED      = 0,
  parameter  bit IN_BIPOLAR     = 0,
  parameter  int WEIGHT_W       = 2,
  parameter  bit WEIGHT_SIGNED  = 1,
  parameter  bit WEIGHT_BIPOLAR = 0,
  parameter  int ACC_W          = 8,
  parameter      FILE           = "",
  localparam int SUMS           = PE * ROWS
) (
  input  wire                     clk,
  input  wire                     rst_n,

  input  wire  [PE*SIMD*IN_W-1:0] s_axis_tdata,
  input  wire                     s_axis_tvalid,
  output logic                    s_axis_tready,

  output logic [SUMS*ACC_W-1:0]   m_axis_tdata,
  output logic                    m_axis_tvalid,
  input  wire                     m_axis_tready
);
  if (GROUPS % PE != 0 || WIDTH % SIMD != 0 || (PE > 1 && SIMD < WIDTH)) begin : gen_check_folding
    $error("popcheck_grouped: a beat holds whole groups, or an equal part of one");
  end

  localparam int FOLDS  = GROUPS / PE;
  localparam int RUN    = WIDTH / SIMD;
  localparam int BEATS  = TAPS * FOLDS * RUN;
  localparam int LANE_W = IN_BIPOLAR ? 2 : IN_W;
  localparam int ROW_W  = SIMD * WEIGHT_W;

  logic [(BEATS > 1 ? $clog2(BEATS) : 1)-1:0] next_beat;
  logic [PE*SIMD*LANE_W-1:0]                  inputs;
  logic [SUMS*ROW_W-1:0]                      weights;
  logic [SUMS*ACC_W-1:0]                      dots;
  logic                                       load, dots_valid, dots_ready;

  popcheck_stage stage (
    .clk, .rst_n, .load,
    .s_valid(s_axis_tvalid), .s_ready(s_axis_tready), .m_valid(dots_valid), .m_ready(dots_ready)
  );

  /* verilator lint_off PINCONNECTEMPTY */  // the memory is read one beat ahead
  popcheck_counter #(.COUNT(BEATS)) beats (
    .clk, .rst_n, .advance(load), .value(), .next(next_beat), .last()
  );
  /* verilator lint_on PINCONNECTEMPTY */

  popcheck_rom #(.WORD_W(SUMS * ROW_W), .WORDS(BEATS), .FILE(FILE)) memory (
    .clk, .read(load || !rst_n), .address(next_beat), .word(weights)
  );

  popcheck_widen #(.LANES(PE * SIMD), .IN_W(IN_W), .OUT_W(LANE_W), .BIPOLAR(1)) widen (
    .values(s_axis_tdata), .widened(inputs)
  );

  for (genvar i = 0; i < SUMS; i++) begin : gen_sum
    popcheck_dot #(
      .SIMD(SIMD), .IN_W(LANE_W), .IN_SIGNED(IN_SIGNED || IN_BIPOLAR), .WEIGHT_W(WEIGHT_W),
      .WEIGHT_SIGNED(WEIGHT_SIGNED), .WEIGHT_BIPOLAR(WEIGHT_BIPOLAR), .DOT_W(ACC_W), .PIPELINE(1)
    ) products (
      .clk, .load({1'b0, load}), .inputs(inputs[i/ROWS*SIMD*LANE_W+:SIMD*LANE_W]),
      .weights(weights[i*ROW_W+:ROW_W]), .dot(dots[i*ACC_W+:ACC_W])
    );
  end

  popcheck_sum_pool #(
    .TAPS(TAPS), .FOLDS(FOLDS), .RUN(RUN), .LANES(SUMS), .IN_W(ACC_W), .OUT_W(ACC_W)
  ) accumulate (
    .clk, .rst_n,
    .s_axis_tdata(dots), .s_axis_tvalid(dots_valid), .s_axis_tready(dots_ready),
    .m_axis_tdata, .m_axis_tvalid, .m_axis_tready
  );
endmodule

`default_nettype wire
