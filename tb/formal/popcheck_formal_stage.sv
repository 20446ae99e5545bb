// popcheck_stage with the data register that its owners give it.
`default_nettype none

module popcheck_formal_stage (
  input  wire        clk,
  input  wire        rst_n,

  input  wire  [1:0] s_axis_tdata,
  input  wire        s_axis_tvalid,
  output logic       s_axis_tready,

  output logic [1:0] m_axis_tdata,
  output logic       m_axis_tvalid,
  input  wire        m_axis_tready
);
  logic load;

  popcheck_stage stage (
    .clk, .rst_n, .load,
    .s_valid(s_axis_tvalid), .s_ready(s_axis_tready),
    .m_valid(m_axis_tvalid), .m_ready(m_axis_tready)
  );

  always_ff @(posedge clk) if (load) m_axis_tdata <= s_axis_tdata;
endmodule

`default_nettype wire
