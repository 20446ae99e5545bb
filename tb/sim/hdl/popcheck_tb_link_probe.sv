// Records a stream without loss: every handshake, every cycle of reset, and every cycle that
// differs from the one before. The flags are those of popcheck.tb.sim.trace.
`default_nettype none

module popcheck_tb_link_probe #(
  parameter  int DATA_W = 8,
  parameter  int CYCLES = 16,
  localparam int WORD_W = (DATA_W + 63) / 64 * 64
) (
  input wire              clk,
  input wire              rst_n,
  input wire [31:0]       cycle,
  input wire [DATA_W-1:0] tdata,
  input wire              tvalid,
  input wire              tready,
  input wire              tlast
);
  int                count /* verilator public_flat_rw */ = 0;
  logic [DATA_W-1:0] held;
  bit   [7:0]        flags, earlier;
  bit                unknown = 1'b0;

  popcheck_tb_buffer #(.WORD_W(32), .ROWS(CYCLES)) stamps ();
  popcheck_tb_buffer #(.WORD_W(WORD_W), .ROWS(CYCLES)) beats ();

  always @(posedge clk) begin
`ifndef VERILATOR
    unknown = (^{tvalid, tready} === 1'bx) || (tvalid && ^{tdata, tlast} === 1'bx);
`endif
    flags = {3'b0, unknown, !rst_n, tvalid && tlast, tready, tvalid};
    if (flags != earlier || &flags[1:0] || !rst_n || cycle == 0 || flags[0] && tdata !== held) begin
      stamps.words[count][0] = {cycle[23:0], flags};
      beats.words[count][0]  = WORD_W'(tdata);
      count                  = count + 1;
      earlier                = flags;
      held                   = tdata;
    end
  end
endmodule

`default_nettype wire
