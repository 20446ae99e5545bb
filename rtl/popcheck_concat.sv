// Passes on some beats of each input in turn. Input i has bit i of s_axis_tvalid and s_axis_tready,
// and the ith DATA_W bits of s_axis_tdata. Of each row's BEATS beats, it gives those from the ith
// 32 bits of STARTS on.
// Latency 1 cycle, 1 beat per cycle. s_axis_tready depends combinationally on m_axis_tready.
// Model: popcheck.model.layers.Concat
`default_nettype none

module popcheck_concat #(
  parameter int INPUTS = 2,
  parameter int DATA_W = 8,
  parameter int BEATS  = 3,
  parameter logic [INPUTS*32-1:0] STARTS = {32'd1, 32'd0}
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
  if (INPUTS < 2 || BEATS < INPUTS) begin : gen_check_inputs
    $error("popcheck_concat: there must be two INPUTS or more, and BEATS for them all");
  end

  logic [$clog2(BEATS)-1:0]  beat;
  logic [$clog2(INPUTS)-1:0] turn;
  logic                      load, free;

  always_comb begin
    turn = '0;
    for (int i = 1; i < INPUTS; i++) if (32'(beat) >= STARTS[i*32+:32]) turn = $bits(turn)'(i);
  end

  /* verilator lint_off PINCONNECTEMPTY */  // the inputs' starts mark the ends
  popcheck_counter #(.COUNT(BEATS)) beats (
    .clk, .rst_n, .advance(load), .value(beat), .next(), .last()
  );
  /* verilator lint_on PINCONNECTEMPTY */

  popcheck_stage stage (
    .clk, .rst_n, .load,
    .s_valid(s_axis_tvalid[turn]), .s_ready(free), .m_valid(m_axis_tvalid), .m_ready(m_axis_tready)
  );

  assign s_axis_tready = INPUTS'(free) << turn;

  always_ff @(posedge clk) if (load) m_axis_tdata <= s_axis_tdata[turn*DATA_W+:DATA_W];
endmodule

`default_nettype wire
