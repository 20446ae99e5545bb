// What every module with streams must do, given popcheck_formal_source on each input and any sink.
// Registers without a reset start at any value.
`default_nettype none

module popcheck_formal_streams #(
  parameter int S_W      = 1,
  parameter int M_W      = 1,
  parameter int S_BEATS  = 1,  // in a frame
  parameter int M_BEATS  = 1,
  parameter bit OTHERS   = 0,  // the module has other inputs, such as weights
  parameter bit TLAST    = 0,  // the top bit of m_axis_tdata is TLAST
  parameter int PATIENCE = 7,  // cycles that a module may work unseen
  parameter int FRAMES   = 7   // more than a module can hold
) (
  input wire           clk,
  input wire           rst_n,

  input wire [S_W-1:0] s_axis_tdata,
  input wire           s_axis_tvalid,
  input wire           s_axis_tready,

  input wire           others_offer,

  input wire [M_W-1:0] m_axis_tdata,
  input wire           m_axis_tvalid,
  input wire           m_axis_tready
);
  logic [2:0]                     m_rules;
  logic [$clog2(S_BEATS + 1)-1:0] s_beat;
  logic                           push, pop, s_waiting, m_waiting, m_last;

  popcheck_formal_rules #(.DATA_W(S_W), .BEATS(S_BEATS)) s (
    .clk, .rst_n, .tdata(s_axis_tdata), .tvalid(s_axis_tvalid), .tready(s_axis_tready),
    .quiet_in_reset(), .valid_held(), .data_held(),
    .waiting(s_waiting), .moves(push), .beat(s_beat), .last()
  );
  popcheck_formal_rules #(.DATA_W(M_W), .BEATS(M_BEATS)) m (
    .clk, .rst_n, .tdata(m_axis_tdata), .tvalid(m_axis_tvalid), .tready(m_axis_tready),
    .quiet_in_reset(m_rules[0]), .valid_held(m_rules[1]), .data_held(m_rules[2]),
    .waiting(m_waiting), .moves(pop), .beat(), .last(m_last)
  );

  logic [$clog2(FRAMES + 1)-1:0]   open;  // frames that have begun to enter, and not yet left
  logic [$clog2(PATIENCE + 1)-1:0] idle;
  logic                            started = 1'b0, seen_frame, starved;
  logic                            begins, passes, ends, owes;

  assign begins = push && s_beat == '0;
  assign passes = s_axis_tvalid && s_beat == '0 && (push || !pop);  // straight through
  assign ends   = pop && m_last;
  assign owes   = open > (s_beat != '0);  // the output of a frame that has entered whole

  always_ff @(posedge clk) begin
    started    <= 1'b1;
    open       <= rst_n ? open + begins - ends : '0;
    seen_frame <= rst_n && (seen_frame || ends);
    starved    <= rst_n && s_axis_tvalid && !others_offer;
    // Ready plays no part in this, so a valid that waits for it is a hang too.
    if (!rst_n || push || m_axis_tvalid) idle <= '0;
    else if (others_offer && (owes || s_axis_tvalid)) idle <= idle + 1'b1;
  end

  always_comb begin
    quiet_in_reset: assert (m_rules[0]);
    valid_held: assert (m_rules[1]);
    data_held: assert (m_rules[2]);
    if (rst_n) begin
      surplus_beat: assert (!m_axis_tvalid || open != '0 || passes);
      missing_beat: assert (open != FRAMES);
      hang: assert (idle != PATIENCE);
      tlast: assert (!(TLAST && m_axis_tvalid) || m_axis_tdata[M_W-1] == m_last);
    end

    second_frame_leaves: cover (seen_frame && ends);
    output_waits_then_leaves: cover (seen_frame && m_waiting && pop);
    input_waits_then_enters: cover (s_waiting && push);
    reset_with_a_beat_on_offer: cover (started && !rst_n && m_axis_tvalid);
    others_stall_then_flow: cover ((starved || !OTHERS) && push);
  end
endmodule

`default_nettype wire
