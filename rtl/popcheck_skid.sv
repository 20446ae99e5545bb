// Holds up to two beats, so that every output comes from a register.
// Latency 1 cycle, 1 beat per cycle. No combinational path between ports.
// Model: the identity.
`default_nettype none

module popcheck_skid #(
  parameter int DATA_W = 8
) (
  input  wire               clk,
  input  wire               rst_n,

  input  wire  [DATA_W-1:0] s_axis_tdata,
  input  wire               s_axis_tvalid,
  output logic              s_axis_tready,

  output logic [DATA_W-1:0] m_axis_tdata,
  output logic              m_axis_tvalid,
  input  wire               m_axis_tready
);
  logic [DATA_W-1:0] spare;  // holds a beat whenever s_axis_tready is low
  logic              free;

  assign free = !m_axis_tvalid || m_axis_tready;

  always_ff @(posedge clk) begin
    if (free) m_axis_tdata <= s_axis_tready ? s_axis_tdata : spare;
    if (s_axis_tready) spare <= s_axis_tdata;

    if (!rst_n) begin
      m_axis_tvalid <= 1'b0;
      s_axis_tready <= 1'b1;
    end else if (free) begin
      m_axis_tvalid <= s_axis_tvalid || !s_axis_tready;
      s_axis_tready <= 1'b1;
    end else if (s_axis_tvalid) begin
      s_axis_tready <= 1'b0;
    end
  end
endmodule

`default_nettype wire
