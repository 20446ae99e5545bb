// Is ready in the cycles that its pattern allows and, if `patient`, only once it has seen valid.
// popcheck.tb.sim.axis.AxisSink does the same in lockstep, while `manual` is set.
`default_nettype none

module popcheck_tb_sink #(
  parameter int DATA_W = 8,
  parameter int CYCLES = 16
) (
  input wire              clk,
  input wire              manual,
  input wire [31:0]       cycle,
  input wire [DATA_W-1:0] data,
  input wire              valid,
  input wire              last
);
  logic [DATA_W-1:0] tdata   /* verilator public_flat_rd */;
  logic              tvalid  /* verilator public_flat_rd */;
  logic              tlast   /* verilator public_flat_rd */;
  bit                tready  /* verilator public_flat_rw */ = 1'b0;
  bit                patient /* verilator public_flat_rw */ = 1'b0;

  popcheck_tb_buffer #(.WORD_W(8), .ROWS(CYCLES), .INPUT(1)) pattern ();

  assign tdata  = data;
  assign tvalid = valid;
  assign tlast  = last;

  always @(posedge clk) begin
    if (!manual) tready <= pattern.words[cycle][0][0] && (!patient || (valid === 1'b1 && !tready));
  end
endmodule

`default_nettype wire
