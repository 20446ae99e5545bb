// Gives the position of the greatest of LENGTH values, which arrive LANES a beat. The first wins.
// Latency 1 cycle from the last beat, 1 beat in per cycle.
// s_axis_tready depends combinationally on m_axis_tready.
// Model: popcheck.model.layers.Argmax
`default_nettype none

module popcheck_argmax #(
  parameter  int LENGTH  = 10,
  parameter  int LANES   = 3,
  parameter  int VALUE_W = 4,
  parameter  bit SIGNED  = 0,
  localparam int INDEX_W = LENGTH > 1 ? $clog2(LENGTH) : 1
) (
  input  wire                      clk,
  input  wire                      rst_n,

  input  wire  [LANES*VALUE_W-1:0] s_axis_tdata,
  input  wire                      s_axis_tvalid,
  output logic                     s_axis_tready,

  output logic [INDEX_W-1:0]       m_axis_tdata,
  output logic                     m_axis_tvalid,
  input  wire                      m_axis_tready
);
  localparam int BEATS = (LENGTH + LANES - 1) / LANES;
  localparam int TAIL  = LENGTH - (BEATS - 1) * LANES;
  // Flipping the sign bit makes signed values compare as unsigned ones, with 0 the least.
  localparam logic [VALUE_W-1:0] SIGN = VALUE_W'(SIGNED) << (VALUE_W - 1);

  logic [VALUE_W+INDEX_W-1:0] held;  // {value, position} of the best so far
  logic [INDEX_W-1:0]         first;
  logic                       last, push, load, free;

  assign s_axis_tready = !last || free;
  assign push          = s_axis_tvalid && s_axis_tready;

  /* verilator lint_off PINCONNECTEMPTY */  // no memory is read ahead
  popcheck_counter #(.COUNT(BEATS), .VALUE_W(INDEX_W), .STEP(LANES)) beats (
    .clk, .rst_n, .advance(push), .value(first), .next(), .last
  );
  /* verilator lint_on PINCONNECTEMPTY */

  popcheck_stage stage (
    .clk, .rst_n, .load, .s_valid(s_axis_tvalid && last), .s_ready(free),
    .m_valid(m_axis_tvalid), .m_ready(m_axis_tready)
  );

  function automatic logic [VALUE_W+INDEX_W-1:0] better(
    logic [VALUE_W+INDEX_W-1:0] earlier, logic [VALUE_W+INDEX_W-1:0] later
  );
    better = later[INDEX_W+:VALUE_W] > earlier[INDEX_W+:VALUE_W] ? later : earlier;
  endfunction

  always_ff @(posedge clk) begin
    if (push) begin : tournament
      logic [VALUE_W+INDEX_W-1:0] entries [LANES];
      for (int i = 0; i < LANES; i++) begin
        entries[i] = {
          last && i >= TAIL ? VALUE_W'(0) : s_axis_tdata[i*VALUE_W+:VALUE_W] ^ SIGN, INDEX_W'(i)
        };
      end
      for (int gap = 1; gap < LANES; gap *= 2) begin
        for (int i = 0; i + gap < LANES; i += 2 * gap) begin
          entries[i] = better(entries[i], entries[i+gap]);
        end
      end
      entries[0] = {entries[0][INDEX_W+:VALUE_W], entries[0][INDEX_W-1:0] + first};
      if (first != '0) entries[0] = better(held, entries[0]);
      held <= entries[0];
      if (load) m_axis_tdata <= entries[0][INDEX_W-1:0];
    end
  end
endmodule

`default_nettype wire
