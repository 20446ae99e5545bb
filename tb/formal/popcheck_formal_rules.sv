// Says whether a stream keeps each of AXI-Stream's rules in this cycle, and counts its beats.
// The rules are those of popcheck.tb.checking.checks.stream_rules.
`default_nettype none

module popcheck_formal_rules #(
  parameter  int DATA_W = 1,
  parameter  int BEATS  = 1,  // in a frame
  localparam int BEAT_W = $clog2(BEATS + 1)
) (
  input  wire               clk,
  input  wire               rst_n,
  input  wire  [DATA_W-1:0] tdata,
  input  wire               tvalid,
  input  wire               tready,

  output logic              quiet_in_reset,
  output logic              valid_held,
  output logic              data_held,
  output logic              waiting,  // since the cycle before
  output logic              moves,
  output logic [BEAT_W-1:0] beat,
  output logic              last
);
  logic              was_reset = 1'b0, was_stalled = 1'b0;
  logic [DATA_W-1:0] earlier;

  assign waiting        = was_stalled && rst_n;
  assign moves          = rst_n && tvalid && tready;
  assign last           = beat == BEAT_W'(BEATS - 1);
  assign quiet_in_reset = !(was_reset && tvalid);
  assign valid_held     = !waiting || tvalid;
  assign data_held      = !(waiting && tvalid) || tdata == earlier;

  always_ff @(posedge clk) begin
    was_reset   <= !rst_n;
    was_stalled <= rst_n && tvalid && !tready;
    earlier     <= tdata;
    if (!rst_n || (moves && last)) beat <= '0;
    else if (moves) beat <= beat + 1'b1;
  end
endmodule

`default_nettype wire
