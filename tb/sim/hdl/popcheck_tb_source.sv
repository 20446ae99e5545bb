// Offers a block's beats in the cycles that its pattern allows, and holds each until it is taken.
// Between beats the data is inverted, to expose a design that reads it without valid.
// popcheck.tb.sim.axis.AxisSource does the same in lockstep, while `manual` is set.
`default_nettype none

module popcheck_tb_source #(
  parameter int DATA_W = 8,
  parameter int CYCLES = 16
) (
  input wire        clk,
  input wire        rst_n,
  input wire        manual,
  input wire [31:0] cycle,
  input wire        ready
);
  logic [DATA_W-1:0] tdata  /* verilator public_flat_rw */ = '0;
  bit                tvalid /* verilator public_flat_rw */ = 1'b0;
  logic              tready /* verilator public_flat_rd */;
  int                given  /* verilator public_flat_rw */ = 0;
  int                sent   /* verilator public_flat_rw */ = 0;

  popcheck_tb_buffer #(.WORD_W(8), .ROWS(CYCLES), .INPUT(1)) pattern ();
  popcheck_tb_buffer #(.WORD_W((DATA_W + 63) / 64 * 64), .ROWS(CYCLES), .INPUT(1)) beats ();

  assign tready = ready;

  always @(posedge clk) begin
    if (!manual && (!rst_n || !tvalid || ready === 1'b1)) begin
      if (rst_n && pattern.words[cycle][0][0] && sent < given) begin
        tdata  <= beats.words[sent][0][DATA_W-1:0];
        tvalid <= 1'b1;
        sent   <= sent + 1;
      end else if (tvalid) begin
        tdata  <= ~tdata;
        tvalid <= 1'b0;
      end
    end
  end
endmodule

`default_nettype wire
