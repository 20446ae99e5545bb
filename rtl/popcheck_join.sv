// Waits until every input offers a beat, takes them all at once, and gives their data as one beat.
// Input i has bit i of s_axis_tvalid and s_axis_tready.
// Latency 1 cycle, 1 beat per cycle. s_axis_tready depends combinationally on m_axis_tready and on
// every valid.
// Model: popcheck.model.layers.Concat, where each row is one beat.
`default_nettype none

module popcheck_join #(
  parameter int INPUTS = 2,
  parameter int DATA_W = 8   // of all inputs together
) (
  input  wire               clk,
  input  wire               rst_n,

  input  wire  [DATA_W-1:0] s_axis_tdata,
  input  wire  [INPUTS-1:0] s_axis_tvalid,
  output logic [INPUTS-1:0] s_axis_tready,

  output logic [DATA_W-1:0] m_axis_tdata,
  output logic              m_axis_tvalid,
  input  wire               m_axis_tready
);
  logic load;

  /* verilator lint_off PINCONNECTEMPTY */  // an input is taken only with the others
  popcheck_stage stage (
    .clk, .rst_n, .load,
    .s_valid(&s_axis_tvalid), .s_ready(), .m_valid(m_axis_tvalid), .m_ready(m_axis_tready)
  );
  /* verilator lint_on PINCONNECTEMPTY */

  assign s_axis_tready = {INPUTS{load}};

  always_ff @(posedge clk) if (load) m_axis_tdata <= s_axis_tdata;
endmodule

`default_nettype wire
