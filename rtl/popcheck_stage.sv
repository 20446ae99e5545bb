// The handshake of one pipeline register. Its owner loads the data whenever `load` is high.
// Latency 1 cycle, 1 beat per cycle. s_ready depends combinationally on m_ready.
`default_nettype none

module popcheck_stage (
  input  wire  clk,
  input  wire  rst_n,
  input  wire  s_valid,
  output logic s_ready,
  output logic load,
  output logic m_valid,
  input  wire  m_ready
);
  assign s_ready = !m_valid || m_ready;
  assign load    = s_valid && s_ready;

  always_ff @(posedge clk) m_valid <= rst_n && (s_valid || !s_ready);
endmodule

`default_nettype wire
