// Adds up each of GROUPS runs of SIZE unsigned values. The whole vector is one beat.
// Latency 1 cycle, 1 beat per cycle. s_axis_tready depends combinationally on m_axis_tready.
// Model: popcheck.model.layers.GroupSum
`default_nettype none

module popcheck_group_sum #(
  parameter int GROUPS = 2,
  parameter int SIZE   = 5,
  parameter int IN_W   = 1,
  parameter int OUT_W  = 3
) (
  input  wire                         clk,
  input  wire                         rst_n,

  input  wire  [GROUPS*SIZE*IN_W-1:0] s_axis_tdata,
  input  wire                         s_axis_tvalid,
  output logic                        s_axis_tready,

  output logic [GROUPS*OUT_W-1:0]     m_axis_tdata,
  output logic                        m_axis_tvalid,
  input  wire                         m_axis_tready
);
  logic load;

  popcheck_stage stage (
    .clk, .rst_n, .load,
    .s_valid(s_axis_tvalid), .s_ready(s_axis_tready),
    .m_valid(m_axis_tvalid), .m_ready(m_axis_tready)
  );

  for (genvar group = 0; group < GROUPS; group++) begin : gen_group
    logic [OUT_W-1:0] sum;

    popcheck_count #(.SIZE(SIZE), .IN_W(IN_W), .SUM_W(OUT_W)) counter (
      .values(s_axis_tdata[group*SIZE*IN_W+:SIZE*IN_W]), .sum
    );

    always_ff @(posedge clk) if (load) m_axis_tdata[group*OUT_W+:OUT_W] <= sum;
  end
endmodule

`default_nettype wire
