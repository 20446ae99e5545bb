// Quantises CHANNELS values, PE a beat: each output is OUT_BASE plus the number of its channel's
// thresholds that the input has reached, or has not reached if the channel is descending.
// Line n of FILE serves beat n. From its low end, each PE has STEPS thresholds of VALUE_W bits,
// then, if DESCENDING, one bit that marks a descending channel.
// Latency 1 cycle, 1 beat per cycle. s_axis_tready depends combinationally on m_axis_tready.
// Model: popcheck.model.layers.Threshold
`default_nettype none

module popcheck_threshold #(
  parameter  int CHANNELS   = 4,
  parameter  int PE         = 2,
  parameter  int IN_W       = 4,
  parameter  bit SIGNED     = 0,  // inputs and thresholds alike
  parameter  int VALUE_W    = 5,  // of a threshold, which may be one past the greatest input
  parameter  int STEPS      = 3,
  parameter  int OUT_W      = 2,
  parameter  int OUT_BASE   = 0,
  parameter  bit DESCENDING = 0,
  parameter      FILE       = "",
  localparam int NF         = (CHANNELS + PE - 1) / PE,
  localparam int ROW_W      = STEPS * VALUE_W + int'(DESCENDING)
) (
  input  wire                 clk,
  input  wire                 rst_n,

  input  wire  [PE*IN_W-1:0]  s_axis_tdata,
  input  wire                 s_axis_tvalid,
  output logic                s_axis_tready,

  output logic [PE*OUT_W-1:0] m_axis_tdata,
  output logic                m_axis_tvalid,
  input  wire                 m_axis_tready
);
  if (VALUE_W < IN_W) begin : gen_check_value_w
    $error("popcheck_threshold: VALUE_W must be at least IN_W");
  end

  logic [(NF > 1 ? $clog2(NF) : 1)-1:0] next_fold;
  logic [PE*ROW_W-1:0]                  rows;
  logic                                 load;

  popcheck_stage stage (
    .clk, .rst_n, .load,
    .s_valid(s_axis_tvalid), .s_ready(s_axis_tready),
    .m_valid(m_axis_tvalid), .m_ready(m_axis_tready)
  );

  /* verilator lint_off PINCONNECTEMPTY */  // the memory is read one beat ahead
  popcheck_counter #(.COUNT(NF)) fold (
    .clk, .rst_n, .advance(load), .value(), .next(next_fold), .last()
  );
  /* verilator lint_on PINCONNECTEMPTY */

  popcheck_rom #(.WORD_W(PE * ROW_W), .WORDS(NF), .FILE(FILE)) memory (
    .clk, .read(load || !rst_n), .address(next_fold), .word(rows)
  );

  function automatic logic [OUT_W-1:0] level(logic [IN_W-1:0] x, logic [ROW_W-1:0] row);
    logic [VALUE_W-1:0] wide, step;
    logic               reached;
    wide  = SIGNED ? VALUE_W'($signed(x)) : VALUE_W'(x);
    level = OUT_W'(OUT_BASE);
    for (int k = 0; k < STEPS; k++) begin
      step    = row[k*VALUE_W+:VALUE_W];
      reached = SIGNED ? $signed(wide) >= $signed(step) : wide >= step;
      level   = level + OUT_W'(reached != (DESCENDING && row[ROW_W-1]));
    end
  endfunction

  always_ff @(posedge clk) begin
    if (load) begin
      for (int pe = 0; pe < PE; pe++) begin
        m_axis_tdata[pe*OUT_W+:OUT_W] <= level(s_axis_tdata[pe*IN_W+:IN_W], rows[pe*ROW_W+:ROW_W]);
      end
    end
  end
endmodule

`default_nettype wire
