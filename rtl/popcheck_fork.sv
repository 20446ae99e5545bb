// Offers each beat on every output, and takes it once all of them have. Output i has bit i of
// m_axis_tvalid and m_axis_tready, and the ith DATA_W bits of m_axis_tdata.
// Latency 0 cycles, 1 beat per cycle. Data, valid and ready all pass combinationally, but no valid
// depends on a ready.
// Model: the identity, on each output.
`default_nettype none

module popcheck_fork #(
  parameter int OUTPUTS = 2,
  parameter int DATA_W  = 8
) (
  input  wire                       clk,
  input  wire                       rst_n,

  input  wire  [DATA_W-1:0]         s_axis_tdata,
  input  wire                       s_axis_tvalid,
  output logic                      s_axis_tready,

  output logic [OUTPUTS*DATA_W-1:0] m_axis_tdata,
  output logic [OUTPUTS-1:0]        m_axis_tvalid,
  input  wire  [OUTPUTS-1:0]        m_axis_tready
);
  logic [OUTPUTS-1:0] sent;  // the outputs that have had the beat on offer

  assign m_axis_tdata  = {OUTPUTS{s_axis_tdata}};
  assign m_axis_tvalid = {OUTPUTS{s_axis_tvalid}} & ~sent;
  assign s_axis_tready = &(sent | m_axis_tready);

  always_ff @(posedge clk) begin
    if (!rst_n || s_axis_tready) sent <= '0;
    else if (s_axis_tvalid) sent <= sent | m_axis_tready;
  end
endmodule

`default_nettype wire
