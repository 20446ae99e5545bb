// Values leave in the order in which they entered, and none is lost, doubled or changed. The solver
// picks one value as it enters, by `pick`. Since it may pick any, what holds for that one holds for
// all. Vectors have LENGTH values and start on a new beat; the lanes past their end do not count.
`default_nettype none

module popcheck_formal_order #(
  parameter int VALUE_W = 1,
  parameter int LENGTH  = 1,
  parameter int S_LANES = 1,
  parameter int M_LANES = 1,
  parameter int COUNT_W = 5
) (
  input wire                       clk,
  input wire                       rst_n,
  input wire [COUNT_W-1:0]         pick,  // a lane; any greater number picks nothing

  input wire [S_LANES*VALUE_W-1:0] s_axis_tdata,
  input wire                       s_axis_tvalid,
  input wire                       s_axis_tready,

  input wire [M_LANES*VALUE_W-1:0] m_axis_tdata,
  input wire                       m_axis_tvalid,
  input wire                       m_axis_tready
);
  logic [COUNT_W-1:0] s_left, m_left;  // values to the end of the vector
  logic [COUNT_W-1:0] s_real, m_real, entering, leaving, held, ahead;
  logic [VALUE_W-1:0] picked;
  logic               watching, due;

  assign s_real   = s_left < S_LANES ? s_left : COUNT_W'(S_LANES);
  assign m_real   = m_left < M_LANES ? m_left : COUNT_W'(M_LANES);
  assign entering = s_axis_tvalid && s_axis_tready ? s_real : '0;
  assign leaving  = m_axis_tvalid && m_axis_tready ? m_real : '0;
  assign due      = watching && m_axis_tvalid && ahead < m_real;

  always_ff @(posedge clk) begin
    s_left <= !rst_n || s_left == entering ? COUNT_W'(LENGTH) : s_left - entering;
    m_left <= !rst_n || m_left == leaving ? COUNT_W'(LENGTH) : m_left - leaving;
    held   <= rst_n ? held + entering - leaving : '0;
    if (watching) begin
      ahead <= ahead - leaving;
    end else begin
      ahead  <= held + pick - leaving;
      picked <= s_axis_tdata[pick*VALUE_W+:VALUE_W];
    end
    watching <= rst_n && (watching ? ahead >= leaving : pick < entering);
  end

  always_comb begin
    if (rst_n) begin
      in_order: assert (!due || m_axis_tdata[ahead*VALUE_W+:VALUE_W] == picked);
      nothing_invented: assert (!m_axis_tvalid || held >= m_real);
      picked_value_leaves: cover (due && m_axis_tready && picked != '0);
    end
  end
endmodule

`default_nettype wire
