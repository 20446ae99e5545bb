// Keeps the greatest of TAPS values in each channel, or the least where MINIMUM has a 1. For bits
// that is an OR, or an AND. Windows arrive as (tap, channel), LANES channels a beat.
// Latency 1 cycle from the last tap, 1 beat in per cycle.
// s_axis_tready depends combinationally on m_axis_tready.
// Model: popcheck.model.layers.Pool
`default_nettype none

module popcheck_pool #(
  parameter  int TAPS     = 4,
  parameter  int CHANNELS = 4,
  parameter  int LANES    = 2,
  parameter  int VALUE_W  = 2,
  parameter  bit SIGNED   = 0,
  parameter  logic [CHANNELS-1:0] MINIMUM = '0,
  localparam int FOLDS    = CHANNELS / LANES,
  localparam int DATA_W   = LANES * VALUE_W
) (
  input  wire               clk,
  input  wire               rst_n,

  input  wire  [DATA_W-1:0] s_axis_tdata,
  input  wire               s_axis_tvalid,
  output logic              s_axis_tready,

  output logic [DATA_W-1:0] m_axis_tdata,
  output logic              m_axis_tvalid,
  input  wire               m_axis_tready
);
  if (CHANNELS % LANES != 0) begin : gen_check_lanes
    $error("popcheck_pool: LANES must divide CHANNELS");
  end

  (* ram_style = "auto" *) logic [DATA_W-1:0] best [FOLDS];
  logic [(FOLDS > 1 ? $clog2(FOLDS) : 1)-1:0] fold;
  logic [(TAPS > 1 ? $clog2(TAPS) : 1)-1:0]   tap;
  logic                                       last_fold, last_tap, push, load, free;

  assign s_axis_tready = !last_tap || free;
  assign push          = s_axis_tvalid && s_axis_tready;

  /* verilator lint_off PINCONNECTEMPTY */  // no memory is read ahead
  popcheck_counter #(.COUNT(FOLDS)) folds (
    .clk, .rst_n, .advance(push), .value(fold), .next(), .last(last_fold)
  );
  popcheck_counter #(.COUNT(TAPS)) taps (
    .clk, .rst_n, .advance(push && last_fold), .value(tap), .next(), .last(last_tap)
  );
  /* verilator lint_on PINCONNECTEMPTY */

  popcheck_stage stage (
    .clk, .rst_n, .load, .s_valid(s_axis_tvalid && last_tap), .s_ready(free),
    .m_valid(m_axis_tvalid), .m_ready(m_axis_tready)
  );

  function automatic logic [DATA_W-1:0] winners(
    logic [DATA_W-1:0] given, logic [DATA_W-1:0] held, logic [LANES-1:0] minimum
  );
    logic [VALUE_W-1:0] a, b;
    for (int i = 0; i < LANES; i++) begin
      a = given[i*VALUE_W+:VALUE_W];
      b = held[i*VALUE_W+:VALUE_W];
      winners[i*VALUE_W+:VALUE_W] =
        (SIGNED ? $signed(a) > $signed(b) : a > b) != minimum[i] ? a : b;
    end
  endfunction

  always_ff @(posedge clk) begin
    if (push) begin : merge
      logic [DATA_W-1:0] merged;
      merged = tap == '0 ? s_axis_tdata
                         : winners(s_axis_tdata, best[fold], MINIMUM[fold*LANES+:LANES]);
      best[fold] <= merged;
      if (load) m_axis_tdata <= merged;
    end
  end
endmodule

`default_nettype wire
