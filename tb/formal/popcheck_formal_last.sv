// popcheck_last on a stream that passes straight through, with TLAST as the data.
`default_nettype none

module popcheck_formal_last #(
  parameter int BEATS = 3
) (
  input  wire  clk,
  input  wire  rst_n,

  input  wire  s_axis_tdata,
  input  wire  s_axis_tvalid,
  output logic s_axis_tready,

  output logic m_axis_tdata,
  output logic m_axis_tvalid,
  input  wire  m_axis_tready
);
  assign m_axis_tvalid = s_axis_tvalid;
  assign s_axis_tready = m_axis_tready;

  popcheck_last #(.BEATS(BEATS)) frame_end (
    .clk, .rst_n, .tvalid(m_axis_tvalid), .tready(m_axis_tready), .tlast(m_axis_tdata)
  );
endmodule

`default_nettype wire
