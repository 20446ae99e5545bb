// Requantises CHANNELS values, PE a beat: (input * multiplier + offset) >>> SHIFT, held between
// LEAST and MOST. With HALVES, a sum that loses no bit in the shift stands for a half, and goes
// down unless its result's lowest bit is PARITY. Line n of FILE serves beat n. From its low end,
// each PE has a signed multiplier of FACTOR_W bits, then an offset of SUM_W bits.
// Latency 2 cycles, 1 beat per cycle. s_axis_tready depends combinationally on m_axis_tready.
// Model: popcheck.model.layers.Requantize
`default_nettype none

module popcheck_requantize #(
  parameter  int CHANNELS = 4,
  parameter  int PE       = 2,
  parameter  int IN_W     = 4,
  parameter  bit SIGNED   = 0,
  parameter  int FACTOR_W = 3,
  parameter  int SUM_W    = 8,  // holds every value before the shift, and LEAST and MOST, signed
  parameter  int SHIFT    = 2,
  parameter  bit HALVES   = 1,
  parameter  bit PARITY   = 0,
  parameter  int OUT_W    = 3,
  parameter  logic signed [SUM_W-1:0] LEAST = 0,
  parameter  logic signed [SUM_W-1:0] MOST  = 7,
  parameter      FILE     = "",
  localparam int NF       = (CHANNELS + PE - 1) / PE,
  localparam int ROW_W    = FACTOR_W + SUM_W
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
  logic [(NF > 1 ? $clog2(NF) : 1)-1:0] next_fold;
  logic [PE*ROW_W-1:0]                  rows;
  logic                                 take, give, sums_valid, sums_ready;

  popcheck_stage multiply (
    .clk, .rst_n, .load(take),
    .s_valid(s_axis_tvalid), .s_ready(s_axis_tready), .m_valid(sums_valid), .m_ready(sums_ready)
  );
  popcheck_stage saturate (
    .clk, .rst_n, .load(give),
    .s_valid(sums_valid), .s_ready(sums_ready), .m_valid(m_axis_tvalid), .m_ready(m_axis_tready)
  );

  /* verilator lint_off PINCONNECTEMPTY */  // the memory is read one beat ahead
  popcheck_counter #(.COUNT(NF)) fold (
    .clk, .rst_n, .advance(take), .value(), .next(next_fold), .last()
  );
  /* verilator lint_on PINCONNECTEMPTY */

  popcheck_rom #(.WORD_W(PE * ROW_W), .WORDS(NF), .FILE(FILE)) memory (
    .clk, .read(take || !rst_n), .address(next_fold), .word(rows)
  );

  function automatic logic signed [SUM_W-1:0] scaled(logic [IN_W-1:0] x, logic [ROW_W-1:0] row);
    logic signed [SUM_W-1:0] wide, sum;
    wide   = SIGNED ? SUM_W'($signed(x)) : SUM_W'(x);
    sum    = wide * SUM_W'($signed(row[FACTOR_W-1:0])) + $signed(row[FACTOR_W+:SUM_W]);
    if (HALVES && 1'(sum >>> SHIFT) != PARITY) sum = sum - SUM_W'(1);
    scaled = sum >>> SHIFT;
  endfunction

  for (genvar pe = 0; pe < PE; pe++) begin : gen_pe
    logic signed [SUM_W-1:0] level;

    always_ff @(posedge clk) begin
      if (take) level <= scaled(s_axis_tdata[pe*IN_W+:IN_W], rows[pe*ROW_W+:ROW_W]);
      if (give) begin
        m_axis_tdata[pe*OUT_W+:OUT_W] <=
          OUT_W'(level < LEAST ? LEAST : level > MOST ? MOST : level);
      end
    end
  end
endmodule

`default_nettype wire
