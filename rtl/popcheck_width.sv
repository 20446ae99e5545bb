// Repacks vectors of LENGTH values from S_LANES to M_LANES a beat, at any ratio. A vector starts
// on a new beat, and the lanes past its end mean nothing. It gathers a word of WORD values, then
// scatters it while it gathers the next. WORD is LENGTH, or a multiple of both lane counts.
// Latency 1 cycle from a word's last beat. A word takes as many cycles as its longer side has
// beats. s_axis_tready depends combinationally on m_axis_tready.
// Model: the identity.
`default_nettype none

module popcheck_width #(
  parameter  int VALUE_W = 2,
  parameter  int LENGTH  = 7,
  parameter  int S_LANES = 2,
  parameter  int M_LANES = 3,
  parameter  int WORD    = 6,
  localparam int S_W     = S_LANES * VALUE_W,
  localparam int M_W     = M_LANES * VALUE_W
) (
  input  wire            clk,
  input  wire            rst_n,

  input  wire  [S_W-1:0] s_axis_tdata,
  input  wire            s_axis_tvalid,
  output logic           s_axis_tready,

  output logic [M_W-1:0] m_axis_tdata,
  output logic           m_axis_tvalid,
  input  wire            m_axis_tready
);
  if (WORD != LENGTH && (WORD % S_LANES != 0 || WORD % M_LANES != 0)) begin : gen_check_word
    $error("popcheck_width: WORD must be LENGTH, or a multiple of S_LANES and M_LANES");
  end

  localparam int WORDS   = (LENGTH + WORD - 1) / WORD;
  localparam int TAIL    = LENGTH - (WORDS - 1) * WORD;  // values in a vector's last word
  localparam int S_BEATS = (WORD + S_LANES - 1) / S_LANES;
  localparam int M_BEATS = (WORD + M_LANES - 1) / M_LANES;
  localparam int S_TAIL  = (TAIL + S_LANES - 1) / S_LANES;
  localparam int M_TAIL  = (TAIL + M_LANES - 1) / M_LANES;
  localparam int SLOT_W  = $clog2(S_BEATS + 1);
  localparam int BEAT_W  = $clog2(M_BEATS + 1);
  localparam int WORD_W  = S_BEATS * S_W > M_BEATS * M_W ? S_BEATS * S_W : M_BEATS * M_W;

  logic [S_BEATS*S_W-1:0] gathered;
  logic [WORD_W-1:0]      word;
  logic [SLOT_W-1:0]      slot;
  logic [BEAT_W-1:0]      beat;
  logic                   s_tail, s_last, m_tail, m_last, push, pop, load, word_ready;

  assign s_last = S_BEATS == 1 || slot == (s_tail ? SLOT_W'(S_TAIL - 1) : SLOT_W'(S_BEATS - 1));
  assign m_last = M_BEATS == 1 || beat == (m_tail ? BEAT_W'(M_TAIL - 1) : BEAT_W'(M_BEATS - 1));
  assign s_axis_tready = !s_last || word_ready;
  assign push          = s_axis_tvalid && s_axis_tready;
  assign pop           = m_axis_tvalid && m_axis_tready;
  assign m_axis_tdata  = M_BEATS == 1 ? word[M_W-1:0] : word[beat*M_W+:M_W];

  /* verilator lint_off PINCONNECTEMPTY */  // only the end of the vector matters
  popcheck_counter #(.COUNT(TAIL == WORD ? 1 : WORDS)) words (
    .clk, .rst_n, .advance(load), .value(), .next(), .last(s_tail)
  );
  /* verilator lint_on PINCONNECTEMPTY */

  popcheck_stage stage (
    .clk, .rst_n, .load,
    .s_valid(s_axis_tvalid && s_last), .s_ready(word_ready),
    .m_valid(m_axis_tvalid), .m_ready(m_axis_tready && m_last)
  );

  always_ff @(posedge clk) begin
    if (load) begin
      word <= WORD_W'(gathered);
      // A word's last beat goes straight in.
      word[(S_BEATS-1)*S_W+:S_W] <= s_axis_tdata;
      if (s_tail) word[(S_TAIL-1)*S_W+:S_W] <= s_axis_tdata;
      m_tail <= s_tail;
    end
    if (s_axis_tvalid) begin
      for (int i = 0; i < S_BEATS - 1; i++) begin
        if (slot == SLOT_W'(i)) gathered[i*S_W+:S_W] <= s_axis_tdata;
      end
    end
    if (!rst_n || load) slot <= '0;
    else if (push) slot <= slot + 1'b1;
    if (load) beat <= '0;
    else if (pop) beat <= beat + 1'b1;
  end
endmodule

`default_nettype wire
